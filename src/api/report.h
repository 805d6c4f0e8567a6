// The HTML report of one run or two.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/compare.h"

namespace opscope {

struct ReportRequest {
  std::filesystem::path run;  // the candidate, if there is a reference
  std::optional<std::filesystem::path> reference;
  CompareOptions options;
  std::optional<std::uint64_t> step;  // to look at closely; by default that of the first finding
  std::optional<std::uint64_t> rank;  // likewise
  std::vector<std::string> ignored;   // kinds of finding
};

struct HtmlReport {
  std::string html;
  std::string text;                      // of `compare`, or for one run of `diagnose`
  std::optional<Comparison> comparison;  // of two runs
};

// Throws Error if a run cannot be read.
HtmlReport make_report(const ReportRequest& request);

// Whether the name ends in .html or .htm.
bool is_report_name(const std::filesystem::path& file);

// Throws Error unless a report could be written there. An earlier report may be replaced, and another file only with
// `overwrite`; the Error then names `overwrite_option`.
void check_report_file(const std::filesystem::path& file, bool overwrite, std::string_view overwrite_option);

// Makes that check, and writes the file whole or not at all.
void write_report(const HtmlReport& report, const std::filesystem::path& file, bool overwrite,
                  std::string_view overwrite_option);

// For `compare -o FILE.html`, which replaces the file as it does a table.
Comparison compare_with_report(const CompareRequest& request, const std::filesystem::path& file);

}  // namespace opscope
