// Puts the page of one run or two together: which verdict comes first, and which processes are shown.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "analysis/compare/comparison.h"
#include "analysis/findings/diagnosis.h"
#include "report/html/run_page.h"
#include "trace/run_part.h"

namespace opscope::html {

struct RunReportSources {
  RunHeading heading;
  std::span<const RunPart> run;
  std::span<const RunPart> reference;
  const Diagnosis* diagnosis = nullptr;    // at least one of these two
  const Comparison* comparison = nullptr;  // with RowDetail::kErrors
  std::optional<std::uint64_t> step;
  std::optional<std::uint64_t> rank;
};

struct RunReport {
  std::string html;
  std::string text;  // of `compare`, or for one run of `diagnose`
};

// Throws Error if the run has no such step or rank.
RunReport run_report(RunReportSources sources);

}  // namespace opscope::html
