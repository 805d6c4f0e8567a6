#include "api/compare.h"

#include <fmt/core.h>

#include <cmath>

#include "analysis/compare_runs/compare_runs.h"
#include "api/comparison_table.h"
#include "api/output_file.h"
#include "api/runs.h"
#include "base/error.h"
#include "report/results/comparison_report.h"

namespace opscope {

Comparison compare(const CompareRequest& request) {
  CompareOptions options = request.options;
  if (const double scale = options.loss_scale.value_or(1); !std::isfinite(scale) || scale <= 0) {
    throw Error(fmt::format("the loss scale must be a positive number, and is {}", scale));
  }
  if (request.table) {
    check_table_path(*request.table);
    check_output_file(*request.table, {request.reference, request.candidate.value_or("")});
  }
  if (request.table) options.rows = RowDetail::kEverything;
  const ComparedRun reference(request.reference, open_run(request.reference));
  const ComparedRun candidate(request.candidate.value_or(""),
                              request.candidate ? open_run(*request.candidate) : std::vector<RunPart>{});
  Comparison whole = compare_runs(reference, candidate, options);
  if (request.needs_saved_tensors && whole.saved_pairs.empty() &&
      (whole.findings.empty() || whole.findings.front().as<Divergence>().saved_pairs.empty())) {
    throw Error(
        "dump_all_tensors=True needs tensors that both runs have saved, and these hold only statistics; record "
        "both with `opscope run --save-tensors PATTERN`");
  }
  if (request.table) {
    write_comparison_table(*request.table, whole, comparison_text(whole));
    whole.ranks.clear();
  }
  return whole;
}

}  // namespace opscope
