#include "analysis/compare_runs/verdict.h"

#include <algorithm>

namespace opscope {
namespace {

Finding of_one_run(DivergenceCause cause, const Finding& own, bool is_candidate) {
  return {own.op,
          Divergence{
              .cause = cause, .is_in_reference = !is_candidate, .own_finding = std::make_shared<const Finding>(own)}};
}

std::uint64_t damage_step(const Finding* finding, std::int64_t offset = 0) {
  return finding == nullptr ? UINT64_MAX
                            : finding->as<HarmfulNonFinite>().damage_step + static_cast<std::uint64_t>(offset);
}

// The damage that one run has alone, or first.
std::optional<Finding> lone_damage(const Finding* reference, const Finding* candidate, std::int64_t offset) {
  if (damage_step(reference) == damage_step(candidate, offset)) return std::nullopt;
  const bool is_candidate = damage_step(candidate, offset) < damage_step(reference);
  return of_one_run(DivergenceCause::kLoneNonFinite, is_candidate ? *candidate : *reference, is_candidate);
}

bool crash_alike(const Finding& a, const Finding& b, std::int64_t offset) {
  return a.op.step == b.op.step + static_cast<std::uint64_t>(offset) && a.as<Crash>().cause == b.as<Crash>().cause &&
         a.as<Crash>().name() == b.as<Crash>().name();
}

std::optional<Finding> lone_crash(const std::optional<Finding>& reference, const std::optional<Finding>& candidate,
                                  std::int64_t offset) {
  if (reference && candidate && crash_alike(*reference, *candidate, offset)) return std::nullopt;
  if (candidate && (!reference || candidate->op.step <= reference->op.step))
    return of_one_run(DivergenceCause::kLoneCrash, *candidate, true);
  return reference ? std::optional(of_one_run(DivergenceCause::kLoneCrash, *reference, false)) : std::nullopt;
}

// A finding of the ops in the same step or an earlier one has said it already, and with a line. That of a wrong update
// comes a step after its effect on the parameters.
void put_first(Finding finding, std::uint64_t steps_later, std::vector<Finding>& findings) {
  if (findings.empty() || findings.front().op.step > finding.op.step + steps_later)
    findings.insert(findings.begin(), std::move(finding));
}

}  // namespace

void conclude(Comparison& comparison, const Diagnosis& reference, const Diagnosis& candidate) {
  Ends& ends = comparison.ends;
  std::vector<Finding>& findings = comparison.findings;
  auto damage = lone_damage(reference.first(FindingKind::kNonFinite), candidate.first(FindingKind::kNonFinite),
                            comparison.step_offset);
  if (damage) {
    // A run that skips its bad batches keeps older parameters, for which their last update is not to blame.
    std::erase_if(findings, [&](const Finding& finding) {
      const auto& consequences = finding.as<Divergence>().consequences;
      return finding.op.phase == Phase::kOptimizer && !consequences.empty() &&
             consequences.front().step > std::max(damage->op.step, finding.op.step + 1);
    });
    put_first(*std::move(damage), 0, findings);
  } else if (const Finding* common = candidate.first(FindingKind::kNonFinite)) {
    ends.common_damage = damage_step(common);
  }
  if (ends.finding) {
    const std::uint64_t steps_later = ends.finding->as<Divergence>().cause == DivergenceCause::kUnexplained ? 1 : 0;
    put_first(std::move(*ends.finding), steps_later, findings);
    ends.finding.reset();
  }
  if (auto crash = lone_crash(reference.crash, candidate.crash, comparison.step_offset)) {
    findings.push_back(*std::move(crash));
  } else if (candidate.crash) {
    ends.is_unfinished = true;
    const auto& common = candidate.crash->as<Crash>();
    ends.common_crash = candidate.crash->op.step;
    comparison.warnings.push_back({.kind = WarningKind::kCommonCrash,
                                   .step = candidate.crash->op.step,
                                   .crash = common.cause,
                                   .end = common.end});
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
  if (ends.drift && findings.empty())
    comparison.warnings.push_back({.kind = WarningKind::kDrifted, .step = *ends.drift});
  if (comparison.largest && comparison.largest->step >= first_lost) comparison.largest.reset();
}

}  // namespace opscope
