#include "analysis/nonfinite/diagnose.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "analysis/flow/gradient_flow.h"
#include "analysis/unchecked.h"

namespace opscope {
namespace {

void add_blind_spots(const Trace& trace, const DiagnosisScope& scope, Diagnosis& diagnosis) {
  Warnings& warnings = diagnosis.warnings = reader_warnings(trace.warnings);
  if (!trace.ending && scope.progress == Progress::kOver) {
    warnings.push_back({.kind = WarningKind::kNoEnd, .rank = trace.rank, .end = scope.end});
  } else if (trace.ending && trace.ending->outcome == Outcome::kRecorderFailed) {
    warnings.push_back(
        {.kind = WarningKind::kStoppedEarly, .rank = trace.rank, .text = std::string(trace.ending->message)});
  }
  if ((trace.skips_steps() && !trace.is_watched() && !trace.is_replay()) || trace.skips_ops()) {
    warnings.push_back({.kind = trace.skips_ops() ? WarningKind::kOpsFiltered : WarningKind::kFiltered,
                        .text = std::string(trace.filters())});
  }
  if (const auto limit = trace.property("dropped_steps"); !limit.empty())
    warnings.push_back({.kind = WarningKind::kStepsDropped, .text = std::string(limit)});
  const UncheckedTensors unchecked = find_unchecked(trace);
  std::ranges::copy(unchecked.warnings, std::back_inserter(diagnosis.warnings));
  diagnosis.is_blind = unchecked.hides_result;
  diagnosis.is_partial = !diagnosis.warnings.empty();
}

}  // namespace

Diagnosis diagnose_trace(const Trace& trace, const DiagnosisScope& scope) {
  DamageTally damage(scope.steps);
  const Lineage lineage(trace);
  damage.add(lineage, find_damage(lineage, scope));
  return diagnose_trace(trace, scope, std::move(damage));
}

Diagnosis diagnose_trace(const Trace& trace, const DiagnosisScope& scope, DamageTally damage) {
  std::set<std::uint64_t> finished_steps;
  for (const StepEnd& end : trace.step_ends) {
    if (scope.steps.contains(end.step)) finished_steps.insert(end.step);
  }
  const auto ops = std::ranges::count_if(trace.ops, [&](const Op& op) { return scope.steps.contains(op.step); });
  Diagnosis diagnosis{.processes = 1, .steps = finished_steps.size(), .ops = static_cast<std::uint64_t>(ops)};
  add_blind_spots(trace, scope, diagnosis);
  std::move(damage).move_into(diagnosis);
  if (scope.progress == Progress::kRunning) return diagnosis;
  GradientFlow flow = check_gradient_flow(trace, scope.steps);
  std::ranges::move(flow.findings, std::back_inserter(diagnosis.findings));
  diagnosis.suspicions = std::move(flow.suspicions);
  diagnosis.idle = std::move(flow.idle);
  return diagnosis;
}

}  // namespace opscope
