// Opening a stored run for reading.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/selection.h"
#include "trace/trace.h"

namespace opscope {

// One process of a run, not yet read.
struct RunPart {
  std::uint32_t rank = 0;
  std::string name;                      // "rank 0"
  std::function<Trace(StepRange)> read;  // may give more steps than it is asked for; throws Error
};

// A recording, Paddle's logs or an msprobe dump. In order of rank. Throws Error if there is none.
std::vector<RunPart> open_run(const std::filesystem::path& recording);

// The size of all its step files; 0 if there is no run there.
std::uint64_t run_bytes(const std::filesystem::path& recording);

}  // namespace opscope
