#pragma once

#include <string_view>

namespace opscope {

// A file that the build puts into the library, so that it needs nothing beside it. See cmake/embed.cmake.
struct EmbeddedFile {
  std::string_view path;  // "hardware/h100.yaml"
  std::string_view text;
};

}  // namespace opscope
