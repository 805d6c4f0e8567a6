#include "base/sizes.h"

#include <fmt/core.h>

#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"

namespace opscope {
namespace {

constexpr std::string_view kPrefixes = "KMGTP";

// 0 for an unknown unit.
double bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const auto power = lowered(kPrefixes).find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !is_one_of(rest, {"", "b", "i", "ib"})) return 0;
  return std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  std::string_view unit = text;
  const double number = take_number<double>(unit).value_or(0);
  const double bytes = number * bytes_in(lowered(replaced(unit, " ", "")));
  if (std::isnan(bytes) || bytes < 1 || bytes >= 1e19) {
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
