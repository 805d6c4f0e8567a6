#include "base/sizes.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace opscope {
namespace {

constexpr std::string_view kPrefixes = "KMGTP";

// 0 for an unknown unit.
double bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "B") return 1;
  const auto power = kPrefixes.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "B" || rest == "I" || rest == "IB")) return 0;
  return std::pow(rest == "B" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit;
  for (const char character : std::string_view(stop, text.data() + text.size())) {
    if (character != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(character)));
  }
  const double bytes = number * bytes_in(unit);
  if (error != std::errc{} || std::isnan(bytes) || bytes < 1 || bytes >= 1e19) {
    throw Error(fmt::format("'{}' is not a size; write it like 500MB or 2GiB", text));
  }
  return static_cast<std::uint64_t>(bytes);
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t power = 0;
  for (; amount >= 999.5 && power + 1 < kPrefixes.size(); ++power) amount /= 1024;
  return fmt::format("{:.3g} {}iB", amount, kPrefixes[power]);
}

}  // namespace opscope
