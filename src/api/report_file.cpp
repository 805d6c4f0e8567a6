#include <fmt/core.h>

#include "api/output_file.h"
#include "api/report.h"
#include "base/error.h"
#include "base/files.h"
#include "report/html/page.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

bool is_report_or_empty(const fs::path& file) {
  std::error_code ignored;
  return try_read_file(file, html::kPageStart.size()) == html::kPageStart || fs::is_empty(file, ignored);
}

}  // namespace

bool is_report_name(const fs::path& file) { return has_extension(file, ".html") || has_extension(file, ".htm"); }

void check_report_file(const fs::path& file, bool overwrite, std::string_view overwrite_option) {
  if (!is_report_name(file))
    throw Error(fmt::format("cannot write {}: the name of a report must end in .html", file.string()));
  check_output_file(file);
  if (std::error_code ignored; !overwrite && fs::exists(file, ignored) && !is_report_or_empty(file)) {
    throw Error(fmt::format("{} exists and is no opscope report; {} replaces it", file.string(), overwrite_option));
  }
}

void write_report(const HtmlReport& report, const fs::path& file, bool overwrite, std::string_view overwrite_option) {
  check_report_file(file, overwrite, overwrite_option);
  write_atomically(file.string(), report.html);
}

Comparison compare_with_report(const CompareRequest& request, const fs::path& file) {
  check_report_file(file, true, "");
  check_output_file(file, {request.reference, request.candidate.value_or("")});
  HtmlReport report = make_report({request.candidate.value_or(request.reference), request.reference, request.options});
  write_report(report, file, true, "");
  return std::move(report.comparison).value_or(Comparison{});
}

}  // namespace opscope
