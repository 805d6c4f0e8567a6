#include "plan/formula/quantity.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/strings.h"
#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

// Unlike memory, rates are sold in decimal units, and only the case of the B tells bytes from bits.
double bytes_per_second(std::string_view unit, std::string_view place) {
  constexpr std::string_view kPrefixes = "KMGT";
  const std::size_t power = kPrefixes.find(unit.starts_with('k') ? 'K' : unit.front());
  const std::string_view rest = unit.substr(1);
  if (power != std::string_view::npos) {
    if (rest == "B/s") return std::pow(1000.0, power + 1);
    if (rest == "iB/s") return std::pow(1024.0, power + 1);
    if (rest == "b/s" || rest == "bit/s" || rest == "bps") return std::pow(1000.0, power + 1) / 8;
  }
  fail("{}: '{}' is no unit of bandwidth; write GB/s for bytes or Gb/s for bits", place, unit);
}

}  // namespace

void check_hardware_constant(std::string_view name, double value, std::string_view place) {
  constexpr double kLeastOfAnyDevice = 1e6;
  if (!(value >= 0)) fail("{}: {} cannot be negative", place, value);
  if (value == 0 && name.starts_with("fp8_")) return;
  if (name.ends_with("_efficiency") && (value == 0 || value > 1)) {
    fail("{}: {} is no share of the peak, which is above 0 and up to 1", place, value);
  }
  const std::string_view example = name == "device_memory"        ? "bytes; write it like 80 GiB"
                                   : name.ends_with("_bandwidth") ? "bytes a second; write it like 50 GB/s"
                                   : name.ends_with("_flops")     ? "FLOP a second; write it like 989e12"
                                                                  : "";
  if (value < kLeastOfAnyDevice && !example.empty()) fail("{}: no device has only {} {}", place, value, example);
}

std::optional<double> read_quantity(const Term& term, std::string_view text, std::string_view place) {
  text = trimmed(text);
  const auto is_in_unit = [](unsigned char letter) { return std::isalpha(letter) != 0 || letter == '/'; };
  const auto unit_length = std::find_if_not(text.rbegin(), text.rend(), is_in_unit) - text.rbegin();
  const std::string_view unit = text.substr(text.size() - unit_length);
  std::optional<double> value = to_number(text.substr(0, text.size() - unit.size()));
  if (!value || unit.starts_with('/')) return std::nullopt;
  if (!unit.empty()) {
    if (term.unit == "bytes/s") {
      *value *= bytes_per_second(unit, place);
    } else if (term.unit == "bytes" && unit.find('/') == std::string_view::npos) {
      *value *= parse_memory(fmt::format("1{}", unit), place);
    } else {
      return std::nullopt;
    }
  }
  if (term.source == "hardware") check_hardware_constant(term.name, *value, place);
  return value;
}

}  // namespace opscope::plan
