// Puts what the ends say above what the ops do.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/ends/ends.h"

namespace opscope {
namespace {

const Finding* first_damage(const Diagnosis& diagnosis) {
  return diagnosis.findings.empty() ? nullptr : diagnosis.findings.data();
}

std::string_view side_name(bool is_candidate) { return is_candidate ? "candidate" : "reference"; }

// The damage that one run has alone, or first.
std::optional<Divergence> lone_damage(const Finding* theirs, const Finding* ours) {
  if (theirs == ours || (theirs != nullptr && ours != nullptr && theirs->damage_step == ours->damage_step))
    return std::nullopt;
  const bool is_ours = theirs == nullptr || (ours != nullptr && ours->damage_step < theirs->damage_step);
  const Finding& damage = is_ours ? *ours : *theirs;
  return Divergence{.kind = "nonfinite",
                    .explanation = fmt::format(
                        "Only the {} has a harmful NaN or Inf in step {}. {} `opscope diagnose` tells its story.",
                        side_name(is_ours), damage.damage_step, damage.cause.explanation),
                    .op = damage.op,
                    .is_in_reference = !is_ours};
}

std::optional<Divergence> lone_crash(const std::optional<Crash>& theirs, const std::optional<Crash>& ours) {
  if (!theirs && !ours) return std::nullopt;
  if (theirs && ours && theirs->place.step == ours->place.step && theirs->kind == ours->kind &&
      theirs->name == ours->name)
    return std::nullopt;
  const bool is_ours = !theirs || (ours && ours->place.step <= theirs->place.step);
  const Crash& crash = is_ours ? *ours : *theirs;
  return Divergence{.kind = "crash",
                    .explanation = fmt::format("Only the {} {}", side_name(is_ours), crash.explanation),
                    .op = {crash.place},
                    .is_in_reference = !is_ours};
}

// A finding of the ops in the same step or an earlier one has said it already, and with a line. That of a wrong update
// comes a step after its effect on the parameters.
void put_first(Divergence finding, std::uint64_t steps_later, std::vector<Divergence>& findings) {
  if (findings.empty() || findings.front().op.step > finding.op.step + steps_later)
    findings.insert(findings.begin(), std::move(finding));
}

}  // namespace

void conclude(Comparison& comparison, const Diagnosis& reference, const Diagnosis& candidate) {
  Ends& ends = comparison.ends;
  std::vector<Divergence>& findings = comparison.findings;
  auto damage = lone_damage(first_damage(reference), first_damage(candidate));
  if (damage) {
    // A run that skips its bad batches keeps older parameters, for which their last update is not to blame.
    std::erase_if(findings, [&](const Divergence& finding) {
      return finding.op.phase == Phase::kOptimizer && !finding.consequences.empty() &&
             finding.consequences.front().step > std::max(damage->op.step, finding.op.step + 1);
    });
    put_first(*std::move(damage), 0, findings);
  } else if (const Finding* common = first_damage(candidate)) {
    ends.common_damage = common->damage_step;
  }
  if (ends.finding) {
    const std::uint64_t steps_later = ends.finding->kind == "unexplained" ? 1 : 0;
    put_first(std::move(*ends.finding), steps_later, findings);
    ends.finding.reset();
  }
  if (auto crash = lone_crash(reference.crash, candidate.crash)) {
    findings.push_back(*std::move(crash));
  } else if (candidate.crash) {
    ends.is_unfinished = true;
    ends.common_crash = candidate.crash->place.step;
    comparison.warnings.push_back(
        fmt::format("in step {}, each run {}", candidate.crash->place.step, candidate.crash->explanation));
  }

  const std::uint64_t first_lost = std::min(ends.drift.value_or(UINT64_MAX), ends.common_damage.value_or(UINT64_MAX));
  const bool has_seen_no_end = ends.is_blind || (ends.measured == 0 && ends.unmeasured != 0);
  if (!findings.empty()) {
    comparison.verdict = Verdict::kDiverges;
  } else if (ends.far_apart || ends.drifts_from_the_start() || has_seen_no_end) {
    comparison.verdict = Verdict::kInconclusive;
  } else if (ends.differ) {
    comparison.verdict = std::max(comparison.verdict, Verdict::kWithinRounding);
  }
  if (ends.drift && findings.empty()) {
    comparison.warnings.push_back(
        fmt::format("by step {} the runs have drifted so far apart that only their losses and settings can be "
                    "compared, though no single op is at fault",
                    *ends.drift));
  }
  if (comparison.largest && comparison.largest->step >= first_lost) comparison.largest.reset();
}

}  // namespace opscope
