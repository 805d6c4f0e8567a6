// The files of src/plan/data, which the build embeds.
#pragma once

#include <span>
#include <string_view>

namespace opscope::plan {

struct BuiltInFile {
  std::string_view path;  // "hardware/h100.yaml"
  std::string_view text;
};

std::span<const BuiltInFile> built_in_files();

}  // namespace opscope::plan
