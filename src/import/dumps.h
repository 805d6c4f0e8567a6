// Other tools' dumps, read as traces whose property "imported" names the tool. docs/dumps.md describes them.
#pragma once

#include <filesystem>
#include <vector>

#include "trace/run_part.h"

namespace opscope {

// Each takes a file or a folder, and gives the parts in order of rank, or none if it holds no such dump.
std::vector<RunPart> find_paddle_logs(const std::filesystem::path& path);
std::vector<RunPart> find_msprobe_dumps(const std::filesystem::path& path);

}  // namespace opscope
