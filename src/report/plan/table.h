// Tables and figures as the planner's text reports write them.
#pragma once

#include <string>
#include <vector>

namespace opscope::plan {

using TableRow = std::vector<std::string>;

// Indented, with columns aligned to the right but for the first `left` and the last `left_at_end`.
std::string table(const std::vector<TableRow>& rows, std::size_t left = 0, std::size_t left_at_end = 0);

std::string gib(double bytes);         // "71.2"
std::string duration(double seconds);  // "12.3 s", "450 ms"
std::string percent(double share);     // "45.2%"
std::string whole(double number);      // "341,000"
std::string figure(double number);     // "93,777", "12.35"

}  // namespace opscope::plan
