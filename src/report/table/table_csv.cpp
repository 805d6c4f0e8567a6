#include <cerrno>
#include <cmath>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "report/csv.h"
#include "report/table/table.h"
#include "report/table/table_files.h"

namespace opscope {
namespace {

void add_cell(CsvRow& line, const Cell& cell) {
  switch (cell.kind) {
    case Cell::Kind::kBlank: line.blanks(1); break;
    case Cell::Kind::kCount: line.count(static_cast<std::uint64_t>(cell.number)); break;
    case Cell::Kind::kNumber: line.number(std::isnan(cell.number) ? std::abs(cell.number) : cell.number); break;
    case Cell::Kind::kText: line.text(cell.text); break;
  }
}

}  // namespace

void write_table_csv(const std::filesystem::path& file, const Comparison& comparison) {
  std::ofstream out(file, std::ios::binary);
  CsvRow header;
  header.text("rank");
  for (const Column& column : table_columns) header.text(column.title);
  out << header.line();
  for (const RankRows& rank : comparison.ranks) {
    const std::string name = cell_text(rank.name);
    Table table(rank);
    for (auto row = rank.rows.begin(); out && row != rank.rows.end(); ++row) {
      CsvRow line;
      line.text(name);
      for (const Cell& cell : table.cells(*row)) add_cell(line, cell);
      out << line.line();
    }
  }
  out.close();
  if (!out) throw Error(std::generic_category().message(errno));
}

}  // namespace opscope
