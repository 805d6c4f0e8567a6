// Formatting for the planner. fmt's implementation takes seconds to compile, so only format.cpp holds it.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "base/error.h"

namespace opscope::plan {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Arguments>
std::string formatted(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Error(format_arguments(pattern, fmt::make_format_args(arguments...)));
}

template <class Range>
std::string joined(const Range& items, std::string_view separator) {
  std::string result;
  std::string_view before;
  for (const auto& item : items) {
    result += formatted("{}{}", before, item);
    before = separator;
  }
  return result;
}

}  // namespace opscope::plan
