#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "base/error.h"

namespace opscope::plan {

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Error(fmt::vformat(pattern, fmt::make_format_args(arguments...)));
}

template <class Range>
std::string joined(const Range& items, std::string_view separator) {
  std::string result;
  std::string_view before;
  for (const auto& item : items) {
    result += fmt::format("{}{}", before, item);
    before = separator;
  }
  return result;
}

}  // namespace opscope::plan
