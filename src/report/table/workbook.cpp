#include <fmt/core.h>
#include <xlsxwriter.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/strings.h"
#include "report/findings/wording.h"
#include "report/op_text.h"
#include "report/table/row_xml.h"
#include "report/table/table_files.h"
#include "report/text.h"

namespace opscope {
namespace {

void check(lxw_error error) {
  if (error != LXW_NO_ERROR) throw Error(lxw_strerror(error));
}

class Workbook {
 public:
  Workbook(const std::filesystem::path& file, bool is_huge) {
    lxw_workbook_options options{.constant_memory = LXW_TRUE, .use_zip64 = static_cast<std::uint8_t>(is_huge)};
    book_.reset(workbook_new_opt(file.c_str(), &options));
    if (!book_) throw Error("out of memory");
    tones_ = {nullptr, filled(0xFFF2CC), filled(0xFFC77D), filled(0xFF9B9B)};
    headers_ = {header(0xE7E6E6), header(0xE2D5F1), header(0xC9DEF5), header(0xCFE8CF), header(0xE7E6E6)};
    title_ = workbook_add_format(book_.get());
    format_set_bold(title_);
    format_set_font_size(title_, 13);
    fixed_width_ = workbook_add_format(book_.get());
    format_set_font_name(fixed_width_, "Courier New");
    format_set_font_size(fixed_width_, 10);
  }

  void add_summary(const Comparison& comparison, const std::string& summary_text) {
    lxw_worksheet* const sheet = add_sheet("Summary", "");
    lxw_row_t row = 0;
    std::istringstream lines(summary_text);
    for (std::string line; std::getline(lines, line); ++row) {
      if (!line.empty()) write_text(sheet, row, 0, line, row == 0 ? title_ : fixed_width_);
    }
    constexpr std::pair<const char*, double> kColumns[] = {
        {"finding", 14}, {"rank", 6},         {"step", 7},   {"phase", 10},    {"op", 24},
        {"module", 24},  {"source line", 24}, {"error", 11}, {"expected", 11}, {"explanation", 80}};
    ++row;
    for (lxw_col_t column = 0; const auto& [title, width] : kColumns) {
      check(worksheet_set_column(sheet, column, column, width, nullptr));
      if (!comparison.findings.empty()) write_text(sheet, row, column, title, headers_[0]);
      ++column;
    }
    for (const Finding& finding : comparison.findings) {
      const Wording words = wording_of(finding);
      const OpSummary& op = finding.op;
      write_text(sheet, ++row, 0, words.kind, tones_.back());
      write_number(sheet, row, 1, op.rank, nullptr);
      write_number(sheet, row, 2, static_cast<double>(op.step), nullptr);
      write_text(sheet, row, 3, to_string(op.phase));
      write_text(sheet, row, 4, op.name);
      write_text(sheet, row, 5, op.module);
      write_text(sheet, row, 6, op.line() == nullptr ? "" : location_text(op));
      write_number(sheet, row, 7, finding.as<Divergence>().error, nullptr);
      write_number(sheet, row, 8, finding.as<Divergence>().expected, nullptr);
      write_text(sheet, row, 9, words.explanation);
    }
  }

  void add_rows(const std::string& name, const std::string& suffix, Table& table, std::span<const TensorRow> rows) {
    lxw_worksheet* const sheet = add_sheet(name, suffix);
    check(worksheet_set_row(sheet, 0, 32, nullptr));
    for (lxw_col_t column = 0; const Column& about : table_columns) {
      write_text(sheet, 0, column++, about.title, headers_[static_cast<std::size_t>(about.group)]);
    }
    const auto is_used = write_rows(sheet, table, rows);
    for (lxw_col_t column = 0; const Column& about : table_columns) {
      lxw_row_col_options options{
          .hidden = static_cast<std::uint8_t>(!is_used[column] && !rows.empty() && about.title != "status")};
      check(worksheet_set_column_opt(sheet, column, column, about.width, nullptr, &options));
      ++column;
    }
    worksheet_freeze_panes(sheet, 1, 1);
    check(worksheet_autofilter(sheet, 0, 0, static_cast<lxw_row_t>(rows.size()), kColumnCount - 1));
    // The library does not check its writes to the file in which it keeps the rows.
    if (std::fflush(sheet->optimize_tmpfile) != 0 || std::ferror(sheet->optimize_tmpfile) != 0) {
      throw Error("the temporary folder has no room for the rows; set TMPDIR to another");
    }
  }

  void close() { check(workbook_close(book_.release())); }

 private:
  // In its constant-memory mode the library holds one row, and moves it to a file when a later row is begun. All rows
  // but the last go straight to that file. Returns which columns have a cell.
  std::array<bool, kColumnCount> write_rows(lxw_worksheet* sheet, Table& table, std::span<const TensorRow> rows) {
    std::array<bool, kColumnCount> is_used{};
    const auto last = static_cast<lxw_row_t>(rows.size());
    if (last != 0) check(worksheet_write_blank(sheet, last, 0, tones_[1]));
    std::array<std::int32_t, 4> styles{};
    for (std::size_t i = 1; i < styles.size(); ++i) styles[i] = lxw_format_get_xf_index(tones_[i]);
    std::string xml;
    for (lxw_row_t row = 1; row <= last; ++row) {
      const Cells cells = table.cells(rows[row - 1]);
      for (std::size_t i = 0; i < kColumnCount; ++i) is_used[i] |= cells[i].kind != Cell::Kind::kBlank;
      if (row == last) {
        write_cells(sheet, row, cells);
      } else {
        xml.clear();
        append_row_xml(xml, row, cells, styles);
        if (std::fwrite(xml.data(), 1, xml.size(), sheet->optimize_tmpfile) != xml.size()) break;
      }
    }
    return is_used;
  }

  void write_cells(lxw_worksheet* sheet, lxw_row_t row, const Cells& cells) {
    for (lxw_col_t column = 0; const Cell& cell : cells) {
      lxw_format* const format = tones_[static_cast<std::size_t>(cell.tone)];
      if (cell.kind == Cell::Kind::kText) {
        check(worksheet_write_string(sheet, row, column, cell.text, format));
      } else if (cell.kind != Cell::Kind::kBlank) {
        write_number(sheet, row, column, cell.number, format);
      }
      ++column;
    }
  }

  lxw_format* filled(lxw_color_t colour) {
    lxw_format* const format = workbook_add_format(book_.get());
    format_set_bg_color(format, colour);
    return format;
  }

  lxw_format* header(lxw_color_t colour) {
    lxw_format* const format = filled(colour);
    format_set_bold(format);
    format_set_text_wrap(format);
    format_set_align(format, LXW_ALIGN_VERTICAL_TOP);
    format_set_bottom(format, LXW_BORDER_THIN);
    return format;
  }

  // Excel wants at most 31 characters, none of a few, and names that differ in more than case.
  lxw_worksheet* add_sheet(const std::string& wanted, const std::string& suffix) {
    std::string stem = wanted.empty() ? "rows" : shortened(cell_text(wanted), 20);
    std::ranges::replace_if(
        stem, [](char c) { return std::string_view("[]:*?/\\'").find(c) != std::string_view::npos; }, '_');
    std::string name = stem + suffix;
    for (int copy = 2; !names_.insert(lowered(name)).second; ++copy) name = fmt::format("{}~{}{}", stem, copy, suffix);
    lxw_worksheet* const sheet = workbook_add_worksheet(book_.get(), name.c_str());
    if (sheet == nullptr) throw Error(fmt::format("cannot make a temporary file for the sheet '{}'", name));
    return sheet;
  }

  // A string cell is never evaluated, whatever it starts with.
  static void write_text(lxw_worksheet* sheet, lxw_row_t row, lxw_col_t column, std::string_view text,
                         lxw_format* format = nullptr) {
    check(worksheet_write_string(sheet, row, column, cell_text(text).c_str(), format));
  }

  static void write_number(lxw_worksheet* sheet, lxw_row_t row, lxw_col_t column, double number, lxw_format* format) {
    if (std::isfinite(number)) {
      check(worksheet_write_number(sheet, row, column, number, format));
    } else {
      write_text(sheet, row, column, nonfinite_text(number), format);
    }
  }

  std::unique_ptr<lxw_workbook, void (*)(lxw_workbook*)> book_{nullptr, lxw_workbook_free};
  std::array<lxw_format*, 4> tones_{};    // by Tone
  std::array<lxw_format*, 5> headers_{};  // by ColumnGroup
  lxw_format* title_ = nullptr;
  lxw_format* fixed_width_ = nullptr;
  std::set<std::string> names_{"history"};  // which Excel keeps for itself
};

}  // namespace

void write_workbook(const std::filesystem::path& file, const Comparison& comparison, const std::string& summary_text,
                    std::uint32_t rows_per_sheet) {
  std::size_t total = 0;
  for (const RankRows& rank : comparison.ranks) total += rank.rows.size();
  // Some programs cannot read ZIP64, so only a file that might pass 4 GB gets it.
  Workbook workbook(file, total > 10'000'000);
  workbook.add_summary(comparison, summary_text);
  for (const RankRows& rank : comparison.ranks) {
    Table table(rank);
    std::span<const TensorRow> rest = rank.rows;
    for (int part = 1; part == 1 || !rest.empty(); ++part) {
      const auto rows = rest.first(std::min<std::size_t>(rest.size(), rows_per_sheet));
      workbook.add_rows(rank.name, part == 1 ? "" : fmt::format(" ({})", part), table, rows);
      rest = rest.subspan(rows.size());
    }
  }
  workbook.close();
}

}  // namespace opscope
