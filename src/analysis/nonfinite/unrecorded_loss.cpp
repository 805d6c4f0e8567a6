#include "analysis/nonfinite/unrecorded_loss.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "trace/summary_file.h"
#include "trace/trace.h"

namespace opscope {
namespace {

// By step. The summary may have left out the first that was not finite, or its step may not have ended.
std::map<std::uint64_t, double> noted_losses(const Trace& trace, const ProcessVitals& process, std::uint64_t first) {
  std::map<std::uint64_t, double> losses{{first, process.value("Training.loss") == "nan" ? NAN : INFINITY}};
  for (const StepSummary& step : read_summaries(trace.folder).steps) {
    if (step.loss && step.step >= first) losses[step.step] = *step.loss;
  }
  return losses;
}

Finding loss_finding(const Trace& trace, std::uint64_t step, double loss) {
  Finding finding{.is_nan = std::isnan(loss), .damage_step = step, .steps = {step}, .damage_rank = trace.rank};
  finding.op.rank = trace.rank;
  finding.op.step = step;
  finding.cause = {
      "not_recorded",
      fmt::format("The loss is {} in this step, whose ops are not in the recording.", finding.is_nan ? "NaN" : "Inf"),
      fmt::format("To find the line, record the run with --steps {}:{}.", step - std::min<std::uint64_t>(step, 2),
                  step + 1)};
  return finding;
}

}  // namespace

void add_unrecorded_loss(const Trace& trace, const ProcessVitals& process, StepRange steps, Diagnosis& diagnosis) {
  const auto first = process.count("Training.first_nonfinite_loss_step");
  if (!first) return;
  std::set<std::uint64_t> recorded;
  for (const Mark& mark : trace.marks) {
    if (mark.kind == MarkKind::kLoss) recorded.insert(mark.step);
  }
  const auto losses = noted_losses(trace, process, *first);
  const bool recovers = std::isfinite(losses.rbegin()->second);
  std::vector<Finding>& findings = diagnosis.findings;
  bool has_told_of_inf = false;
  for (const auto& [step, loss] : losses) {
    if (std::isfinite(loss) || recorded.contains(step) || !steps.contains(step)) continue;
    if (!findings.empty() && findings.front().damage_step <= step) return;
    if (std::isnan(loss) || !recovers) {
      // The recorded steps may show no more than what this one has spoilt.
      std::erase_if(findings, [](const Finding& finding) { return finding.cause.id == "not_recorded"; });
      findings.insert(findings.begin(), loss_finding(trace, step, loss));
      return;
    }
    if (std::exchange(has_told_of_inf, true)) continue;
    diagnosis.warnings.push_back(
        fmt::format("the loss of rank {} was Inf in step {}, whose ops are not in the recording; it is finite later, "
                    "so it may only have overflowed by a loss scale",
                    trace.rank, step));
    diagnosis.is_partial = true;
  }
}

}  // namespace opscope
