#include "api/report.h"

#include <algorithm>

#include "api/compare.h"
#include "api/diagnose.h"
#include "api/runs.h"
#include "api/version.h"
#include "base/error.h"
#include "report/html/run_report.h"

namespace opscope {

HtmlReport make_report(const ReportRequest& request) {
  std::ranges::for_each(request.ignored, check_ignorable);
  std::optional<Comparison> comparison;
  if (request.reference) {
    CompareOptions options = request.options;
    options.rows = RowDetail::kErrors;
    comparison = compare({.reference = *request.reference, .candidate = request.run, .options = options});
  }
  std::optional<Diagnosis> diagnosis;
  try {
    diagnosis = diagnose(request.run, {}, request.ignored);
  } catch (const Error&) {
    if (!comparison) throw;
  }
  const std::vector<RunPart> run = open_run(request.run);
  const std::vector<RunPart> reference = request.reference ? open_run(*request.reference) : std::vector<RunPart>{};
  auto [html, text] =
      html::run_report({.heading = {request.run.string(), request.reference.value_or("").string(), version()},
                        .run = run,
                        .reference = reference,
                        .diagnosis = diagnosis ? &*diagnosis : nullptr,
                        .comparison = comparison ? &*comparison : nullptr,
                        .step = request.step,
                        .rank = request.rank});
  if (comparison) comparison->ranks.clear();
  return {std::move(html), std::move(text), std::move(comparison)};
}

}  // namespace opscope
