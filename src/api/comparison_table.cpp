#include "api/comparison_table.h"

#include <fmt/core.h>

#include "api/output_file.h"
#include "base/error.h"
#include "report/table/table_files.h"

namespace opscope {
namespace fs = std::filesystem;

void check_table_path(const fs::path& file) {
  if (!has_extension(file, ".xlsx") && !has_extension(file, ".csv")) {
    throw Error(
        fmt::format("cannot write {}: the name of a table must end in .xlsx or .csv, and that of a report in .html",
                    file.string()));
  }
  check_output_file(file);
}

void write_comparison_table(const fs::path& file, const Comparison& comparison, const std::string& summary_text) {
  check_table_path(file);
  replace_atomically(file, [&](const fs::path& draft) {
    if (has_extension(file, ".csv")) {
      write_table_csv(draft, comparison);
    } else {
      write_workbook(draft, comparison, summary_text);
    }
  });
}

}  // namespace opscope
