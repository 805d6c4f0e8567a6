// The files of src/report/html/assets, which the build embeds.
#pragma once

#include <span>
#include <string_view>

namespace opscope::html {

struct Asset {
  std::string_view path;  // "run/graph_layout.js"
  std::string_view text;
};

// In order of path.
std::span<const Asset> assets();

}  // namespace opscope::html
