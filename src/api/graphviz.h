#pragma once

#include <string>
#include <string_view>

namespace opscope {

// Lays the graph out with the `dot` on PATH, and returns the picture. Throws Error if that is missing or fails.
std::string run_graphviz(std::string_view dot, const std::string& format);

}  // namespace opscope
