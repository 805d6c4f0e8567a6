#include "api/comparison_table.h"

#include <fmt/core.h>
#include <strings.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "report/table/table_files.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

bool has_extension(const fs::path& file, const char* extension) {
  return ::strcasecmp(file.extension().c_str(), extension) == 0;
}

}  // namespace

void check_table_path(const fs::path& file) {
  const std::string action = "cannot write " + file.string();
  if (!has_extension(file, ".xlsx") && !has_extension(file, ".csv")) {
    throw Error(action + ": the name of a table must end in .xlsx or .csv, and that of a report in .html");
  }
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) throw system_failure(action, EISDIR);
  if (::access((file.parent_path() / ".").c_str(), W_OK | X_OK) != 0) throw system_failure(action, errno);
}

void write_comparison_table(const fs::path& file, const Comparison& comparison, const std::string& summary_text) {
  check_table_path(file);
  const fs::path draft = file.parent_path() / fmt::format(".opscope-{}.part", ::gettid());
  std::error_code error;
  try {
    if (has_extension(file, ".csv")) {
      write_table_csv(draft, comparison);
    } else {
      write_workbook(draft, comparison, summary_text);
    }
    fs::rename(draft, file, error);
    if (error) throw Error(error.message());
  } catch (const std::exception& failure) {
    fs::remove(draft, error);
    throw Error(fmt::format("cannot write {}: {}", file.string(), failure.what()));
  }
}

}  // namespace opscope
