// Measured runs, from CSV as spreadsheets save it.
#include <algorithm>

#include "base/strings.h"
#include "base/suggest.h"
#include "plan/cost/calibrate.h"
#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

struct Record {
  int line = 1;
  std::vector<std::string> cells = {""};
};

std::vector<Record> parse_csv(std::string_view text, char separator, const std::string& file) {
  std::vector<Record> records(1);
  bool is_quoted = false;
  int line = 1;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    line += int{character == '\n'};
    if (character == '"' && !(is_quoted && text.substr(at).starts_with("\"\""))) {
      is_quoted = !is_quoted;
    } else if (is_quoted || (character != separator && character != '\n')) {
      records.back().cells.back() += character;
      at += std::size_t{character == '"'};
    } else if (character == separator) {
      records.back().cells.emplace_back();
    } else {
      records.push_back({line});
    }
  }
  if (is_quoted) fail("{}:{}: a quotation mark is never closed", file, records.back().line);
  for (Record& record : records) {
    for (std::string& cell : record.cells) cell = std::string(trimmed(cell));
  }
  std::erase_if(records, [](const Record& record) {
    const bool is_comment = record.cells.size() == 1 && record.cells.front().starts_with('#');
    return is_comment || std::ranges::all_of(record.cells, &std::string::empty);
  });
  return records;
}

std::string column_name(std::string_view heading) { return replaced(replaced(lowered(heading), "-", "_"), " ", "_"); }

bool is_header(const Record& record) {
  return std::ranges::any_of(record.cells, [](const std::string& cell) {
    return column_name(cell) == "step_time" || column_name(cell) == "reserved";
  });
}

void take_cell(MeasuredRun& run, const std::string& column, const std::string& cell, const std::string& place) {
  if (column == "name") {
    run.name = cell;
  } else if (column == "model") {
    run.request.model = cell;
  } else if (column == "reserved") {
    run.reserved = parse_memory(cell, place + ": reserved");
  } else if (column == "step_time") {
    run.step_time = to_number(cell).value_or(0);
    if (run.step_time <= 0) fail("{}: step_time takes seconds above 0, such as 2.5, not '{}'", place, cell);
  } else if (column != "notes") {
    if (const Dimension* const dimension = find_dimension(column)) dimension->parse(cell, place + ": " + column);
    run.request.settings[column] = cell;
  }
}

MeasuredRun run_of(const Record& record, const Record& header, char separator, const std::string& file,
                   const Request& common) {
  std::vector<std::string_view> columns = setting_names();
  columns.insert(columns.end(), {"name", "notes", "model", "step_time", "reserved"});
  const std::string place = fmt::format("{}:{}", file, record.line);
  if (record.cells.size() < header.cells.size() && !header.cells[record.cells.size()].empty()) {
    fail("{}: expected {} cells, not {}", place, header.cells.size(), record.cells.size());
  }
  MeasuredRun run{.name = place, .request = common, .place = place};
  for (std::size_t index = 0; index < record.cells.size(); ++index) {
    const std::string& cell = record.cells[index];
    if (cell.empty()) continue;
    const std::string column = index < header.cells.size() ? column_name(header.cells[index]) : "";
    if (column.empty()) fail("{}: '{}' stands in a column that has no heading", place, cell);
    if (std::ranges::count(columns, column) == 0)
      fail("{}:{}: unknown column '{}'; {}", file, header.line, column, suggest(column, columns));
    if (std::ranges::count(header.cells, column, column_name) > 1)
      fail("{}:{}: there are two columns '{}'", file, header.line, column);
    // Where semicolons part the cells, commas are decimal points.
    const bool is_decimal = separator == ';' && (column == "step_time" || column == "reserved");
    take_cell(run, column, is_decimal ? replaced(cell, ",", ".") : cell, place);
  }
  return run;
}

}  // namespace

std::vector<MeasuredRun> read_runs(const std::string& file, const Request& common) {
  const std::string text = read_text(file);
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<Record> records = parse_csv(text, separator, file);
    const auto header = std::ranges::find_if(records, is_header);
    if (header == records.end()) continue;
    std::vector<MeasuredRun> runs;
    for (auto record = header + 1; record != records.end(); ++record)
      runs.push_back(run_of(*record, *header, separator, file, common));
    if (runs.empty()) fail("{} has headings but no runs", file);
    return runs;
  }
  fail("{} has no column step_time or reserved; its first row should read like tp,pp,micro_batch,step_time", file);
}

}  // namespace opscope::plan
