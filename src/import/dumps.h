// Other tools' dumps, read as traces whose property "imported" names the tool. docs/dumps.md describes them.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/selection.h"
#include "trace/trace.h"

namespace opscope {

// One process of a dump, not yet read.
struct DumpPart {
  std::uint32_t rank = 0;
  std::string name;
  std::function<Trace(StepRange)> read;  // may give more steps than it is asked for; throws Error
};

// Each takes a file or a folder, and gives the parts in order of rank, or none if it holds no such dump.
std::vector<DumpPart> find_paddle_logs(const std::filesystem::path& path);
std::vector<DumpPart> find_msprobe_dumps(const std::filesystem::path& path);

}  // namespace opscope
