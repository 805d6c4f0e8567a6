#pragma once

#include <string>

namespace opscope::cli {

// If stderr is a terminal, shows progress there until the command writes anything.
void show_progress_until_output(std::string activity);

// With its first line in colour, if standard output is a terminal and NO_COLOR is not set.
std::string with_coloured_verdict(std::string report, bool is_bad);

}  // namespace opscope::cli
