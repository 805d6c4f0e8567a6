#pragma once

#include <charconv>
#include <memory>
#include <optional>
#include <string_view>

namespace opscope {

// Removes the number that begins the text. If none does, or it does not fit, the text stays as it is. There is no room
// for spaces or a plus sign; "nan" and "inf" are floating-point numbers.
template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  Number number{};
  const char* first = std::to_address(text.begin());
  const auto [stop, error] = std::from_chars(first, std::to_address(text.end()), number);
  if (error != std::errc{}) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(stop - first));
  return number;
}

// Whatever follows the number is ignored.
template <typename Number>
std::optional<Number> leading_number(std::string_view text) {
  return take_number<Number>(text);
}

// Nothing, unless all of the text is one number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  const std::optional<Number> number = take_number<Number>(text);
  return text.empty() ? number : std::nullopt;
}

}  // namespace opscope
