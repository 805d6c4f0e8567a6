// Opening a stored run for reading.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "trace/folder.h"
#include "trace/run_part.h"

namespace opscope {

// A recording, Paddle's logs or an msprobe dump. In order of rank. Throws Error if there is none.
std::vector<RunPart> open_run(const std::filesystem::path& recording);

std::vector<RunPart> parts_of(std::span<const ProcessFolder> folders);

// Says why a watched recording has no ops, and how to get some. Empty for any other.
std::string note_on_watching(const std::filesystem::path& recording);

// Throws that as an Error.
void refuse_watched(const std::filesystem::path& recording);

// The size of all its step files; 0 if there is no run there.
std::uint64_t run_bytes(const std::filesystem::path& recording);

}  // namespace opscope
