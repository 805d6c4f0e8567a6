#include "report/csv.h"

#include <fmt/core.h>

namespace opscope {

CsvRow& CsvRow::text(std::string_view cell) {
  const bool looks_like_formula = cell.find_first_of("=+-@\t\r") == cell.find_first_not_of(' ') && !cell.empty();
  const bool needs_quotes = cell.find_first_of(",;\"\t\r\n") != std::string_view::npos;
  if (needs_quotes) cells_ += '"';
  if (looks_like_formula) cells_ += '\'';
  for (const char character : cell) cells_.append(character == '"' ? 2 : 1, character);
  cells_ += needs_quotes ? "\"," : ",";
  return *this;
}

CsvRow& CsvRow::number(double cell) {
  cells_ += fmt::format("{},", cell);
  return *this;
}

CsvRow& CsvRow::count(std::uint64_t cell) {
  cells_ += fmt::format("{},", cell);
  return *this;
}

CsvRow& CsvRow::blanks(int cells) {
  cells_.append(static_cast<std::size_t>(cells), ',');
  return *this;
}

std::string CsvRow::line() const { return cells_.substr(0, cells_.size() - 1) + "\r\n"; }

}  // namespace opscope
