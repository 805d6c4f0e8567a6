#include "analysis/diagnose/unrecorded_loss.h"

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

std::set<std::uint64_t> steps_with_loss(const Trace& trace, const Survey* survey) {
  std::set<std::uint64_t> steps;
  for (const Mark& mark : trace.marks) {
    if (mark.kind == MarkKind::kLoss) steps.insert(mark.step);
  }
  for (const Stretch& stretch : survey != nullptr ? survey->stretches() : std::span<const Stretch>())
    steps.insert(stretch.steps_with_loss.begin(), stretch.steps_with_loss.end());
  return steps;
}

Finding loss_finding(const Trace& trace, std::uint64_t step, double loss) {
  const auto is_kept = [&](const BadStep& bad) { return bad.step == step && bad.is_kept; };
  const NonFiniteCause cause{.kind = trace.is_watched() ? NonFiniteCause::kWatched : NonFiniteCause::kUnrecordedLoss,
                             .count = std::ranges::any_of(trace.bad_steps, is_kept) ? 1U : 0U};
  return {
      {{.rank = trace.rank, .step = step}},
      HarmfulNonFinite{
          .is_nan = std::isnan(loss), .cause = cause, .damage_step = step, .steps = {step}, .damage_rank = trace.rank}};
}

bool has_unrecorded_birth(const Finding& finding) {
  return finding.kind() == FindingKind::kNonFinite && finding.as<HarmfulNonFinite>().cause.is_unrecorded();
}

}  // namespace

void add_unrecorded_loss(const Trace& trace, const ProcessVitals& process, const Survey* survey, StepRange steps,
                         Diagnosis& diagnosis) {
  const auto first = process.count("Training.first_nonfinite_loss_step");
  if (!first) return;
  const std::set<std::uint64_t> recorded = steps_with_loss(trace, survey);
  const auto losses = noted_losses(trace, process, *first);
  const bool recovers = std::isfinite(losses.rbegin()->second);
  std::vector<Finding>& findings = diagnosis.findings;
  bool has_told_of_inf = false;
  for (const auto& [step, loss] : losses) {
    if (std::isfinite(loss) || recorded.contains(step) || !steps.contains(step)) continue;
    const Finding* const known = diagnosis.first(FindingKind::kNonFinite);
    if (known != nullptr && known->as<HarmfulNonFinite>().damage_step <= step) return;
    if (std::isnan(loss) || !recovers) {
      // The recorded steps may show no more than what this one has spoilt.
      std::erase_if(findings, has_unrecorded_birth);
      findings.insert(findings.begin(), loss_finding(trace, step, loss));
      return;
    }
    if (std::exchange(has_told_of_inf, true)) continue;
    diagnosis.warnings.push_back({.kind = WarningKind::kUnrecordedInfLoss, .rank = trace.rank, .step = step});
    diagnosis.is_partial = true;
  }
}

}  // namespace opscope
