#include <fmt/core.h>
#include <strings.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "api/output_file.h"
#include "api/report.h"
#include "base/error.h"
#include "report/html/page.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

bool is_report_or_empty(const fs::path& file) {
  std::error_code ignored;
  std::string start(html::kPageStart.size(), ' ');
  std::ifstream(file).read(start.data(), static_cast<std::streamsize>(start.size()));
  return start == html::kPageStart || fs::is_empty(file, ignored);
}

}  // namespace

bool is_report_name(const fs::path& file) {
  return ::strcasecmp(file.extension().c_str(), ".html") == 0 || ::strcasecmp(file.extension().c_str(), ".htm") == 0;
}

void check_report_file(const fs::path& file, bool overwrite, std::string_view overwrite_option) {
  const std::string action = "cannot write " + file.string();
  if (!is_report_name(file)) throw Error(action + ": the name of a report must end in .html");
  if (::access((file.parent_path() / ".").c_str(), W_OK | X_OK) != 0) throw system_failure(action, errno);
  std::error_code ignored;
  if (!fs::exists(file, ignored)) return;
  if (!fs::is_regular_file(file, ignored)) throw Error(action + ": it is not a plain file");
  if (!overwrite && !is_report_or_empty(file)) {
    throw Error(fmt::format("{} exists and is no opscope report; {} replaces it", file.string(), overwrite_option));
  }
}

void write_report(const HtmlReport& report, const fs::path& file, bool overwrite, std::string_view overwrite_option) {
  check_report_file(file, overwrite, overwrite_option);
  write_atomically(file.string(), report.html);
}

Comparison compare_with_report(const CompareRequest& request, const fs::path& file) {
  check_report_file(file, true, "");
  for (const auto& input : {request.reference, request.candidate.value_or("")}) refuse_to_replace(input, file);
  HtmlReport report = make_report({request.candidate.value_or(request.reference), request.reference, request.options});
  write_report(report, file, true, "");
  return std::move(report.comparison).value_or(Comparison{});
}

}  // namespace opscope
