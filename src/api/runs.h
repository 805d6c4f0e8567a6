// Opening a stored run for reading.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "trace/folder.h"
#include "trace/run_part.h"

namespace opscope {

// A recording, Paddle's logs or an msprobe dump. In order of rank. Throws Error if there is none.
std::vector<RunPart> open_run(const std::filesystem::path& recording);

std::vector<RunPart> parts_of(std::span<const ProcessFolder> folders);

// The size of all its step files; 0 if there is no run there.
std::uint64_t run_bytes(const std::filesystem::path& recording);

}  // namespace opscope
