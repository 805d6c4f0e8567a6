#include "report/plan/table.h"

#include <algorithm>
#include <cmath>

#include "plan/format.h"
#include "plan/input/text.h"
#include "report/text.h"

namespace opscope::plan {

std::string table(const std::vector<TableRow>& rows, std::size_t left, std::size_t left_at_end) {
  std::vector<std::size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], printable(row[column]).size());
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      const std::string padding(widths[column] - cell.size(), ' ');
      const bool is_left = column < left || column + left_at_end >= widths.size();
      text.append("  ").append(is_left ? cell : padding).append(is_left ? padding : cell);
    }
    text.erase(text.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

std::string gib(double bytes) {
  return bytes < 0.995 * kGiB && bytes > 0 ? fmt::format("{:.2f}", bytes / kGiB) : fmt::format("{:.1f}", bytes / kGiB);
}

std::string duration(double seconds) {
  if (seconds >= 999.5) return whole(seconds) + " s";
  return seconds >= 0.9995 ? fmt::format("{:.4g} s", seconds) : fmt::format("{:.3g} ms", 1e3 * seconds);
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string whole(double number) {
  if (!(std::abs(number) < 1e18)) return fmt::format("{:.4g}", number);
  return (number <= -0.5 ? "-" : "") + with_commas(static_cast<std::uint64_t>(std::llround(std::abs(number))));
}

std::string figure(double number) { return std::abs(number) >= 1000 ? whole(number) : fmt::format("{:.4g}", number); }

}  // namespace opscope::plan
