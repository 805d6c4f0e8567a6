#include "analysis/compare/blame/ends.h"

#include <algorithm>
#include <utility>

#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/loss_differences.h"

namespace opscope {
namespace {

Finding leap_in(const EndExcess& leap, bool is_recorded) {
  return {{{.step = leap.step}},
          Divergence{.cause = is_recorded ? DivergenceCause::kUnexplained : DivergenceCause::kNotRecorded,
                     .error = leap.difference.error,
                     .expected = leap.expected,
                     .consequences = {{leap.difference.subject, leap.step, leap.difference.error}},
                     .consequence_count = 1}};
}

const OpInstance* first_far_off(const RunIndex& reference, const RunIndex& candidate, const EndExcess& leap,
                                double scale) {
  std::vector<const Value*> theirs;
  std::vector<const Value*> ours;
  for (const OpInstance& instance : candidate.instances_of(candidate.steps().at(leap.step))) {
    if (instance.partner == kNoInstance) continue;
    reference.outputs(reference.instances()[instance.partner], theirs);
    candidate.outputs(instance, ours);
    if (theirs.empty() || ours.empty() || candidate.may_hold_junk(*ours.front())) continue;
    const auto difference =
        measure_least_difference(reference.trace(), *theirs.front(), candidate.trace(), *ours.front(), scale);
    if (difference && difference->error > std::max(leap.expected, kShareOfLeap * leap.difference.error))
      return &instance;
  }
  return nullptr;
}

void keep_worse(EndReading& kept, const EndReading& other) {
  if (other.difference.error >= kept.difference.error) kept = other;
}

// A finding's own step, or for a wrong update also the next. Otherwise all steps before the runs have drifted.
StepRange steps_to_read(const EndsJudgement& judgement, const Finding* finding, std::uint64_t drift) {
  if (finding != nullptr && (!judgement.leap || finding->op.step <= judgement.leap->step)) {
    const auto& consequences = finding->as<Divergence>().consequences;
    const std::uint64_t shown = consequences.empty() ? finding->op.step : consequences.front().step;
    return {finding->op.step, std::max(shown, finding->op.step) + 1};
  }
  if (const auto& excess = judgement.leap ? judgement.leap : judgement.far_apart)
    return {excess->step, excess->step + 1};
  const std::uint64_t first = judgement.readings.empty() ? 0 : judgement.readings.front().step;
  return {first, std::max(first + 1, std::min(drift, judgement.drift.value_or(drift)))};
}

}  // namespace

void take_judgement(const EndSeries& series, const EndsJudgement& judgement, const Finding* finding, Ends& ends) {
  Ends part{.drift = judgement.drift, .rounding = series.rounding};
  if (const auto& far = judgement.far_apart)
    part.far_apart = {far->difference.subject, far->step, far->difference.error};
  for (const auto& [step, own] : series.steps) {
    if (own.is_recorded) part.steps.push_back(step);
    part.has_unrecorded_steps |= !own.is_recorded;
    part.unmeasured += own.unmeasured;
    part.measured += own.differences.size();
    part.differ |=
        std::ranges::any_of(own.differences, [](const EndDifference& difference) { return difference.error > 0; });
  }
  if (const auto& leap = judgement.leap) part.finding = leap_in(*leap, series.steps.at(leap->step).is_recorded);
  const StepRange steps = steps_to_read(judgement, finding, ends.drift.value_or(StepRange::kOpenEnd));
  for (const auto& [step, difference, expected, without_fault] : judgement.readings) {
    if (steps.contains(step) && difference.is_shown)
      keep_worse(part.readings[difference.kind],
                 {{difference.subject, step, difference.error}, finding != nullptr ? without_fault : expected});
  }
  merge_into(ends, std::move(part));
}

void place_leap(const RunIndex& reference, const RunIndex& candidate, const EndExcess& leap, double loss_scale,
                Finding& finding) {
  const bool is_recorded =
      finding.as<Divergence>().cause == DivergenceCause::kUnexplained && candidate.steps().contains(leap.step);
  const auto& marks = candidate.trace().marks;
  const auto loss = std::ranges::find(marks, MarkKind::kLoss, &Mark::kind);
  const Value* const value = loss != marks.end() ? candidate.trace().find_value(loss->value) : nullptr;
  if (const OpInstance* instance = is_recorded ? first_far_off(reference, candidate, leap, loss_scale) : nullptr) {
    finding.op = summarize(candidate.trace(), *instance->op, instance->item);
    const OpInstance& other = reference.instances()[instance->partner];
    finding.as<Divergence>().reference_op = summarize(reference.trace(), *other.op, other.item);
  } else if (const OpInstance* maker = value != nullptr ? candidate.producer(*value) : nullptr) {
    finding.op.stack = locate(candidate.trace(), *maker->op).stack;
  }
  finding.op.rank = candidate.trace().rank;
}

bool lengths_differ(std::span<const StepSummary> a, std::span<const StepSummary> b) {
  return !a.empty() && !b.empty() && a.back().step != b.back().step;
}

void compare_total_losses(std::span<const std::vector<StepSummary>> reference,
                          std::span<const std::vector<StepSummary>> candidate, Comparison& result) {
  Ends& ends = result.ends;
  EndSeries series{.rounding = ends.rounding, .losses_are_rescaled = true};
  for (const std::uint64_t step : ends.steps) series.steps[step].is_recorded = true;
  const std::vector<StepSummary> theirs = sum_losses(reference);
  const std::vector<StepSummary> ours = sum_losses(candidate);
  add_loss_differences(theirs, ours, {}, series);
  take_judgement(series, judge_ends(series), result.findings.empty() ? nullptr : result.findings.data(), ends);
  ends.lengths_differ = lengths_differ(theirs, ours);
}

void merge_into(Ends& whole, Ends part) {
  if (part.finding && (!whole.finding || part.finding->op.step < whole.finding->op.step))
    whole.finding = std::move(part.finding);
  if (part.far_apart && (!whole.far_apart || part.far_apart->step < whole.far_apart->step))
    whole.far_apart = std::move(part.far_apart);
  if (part.drift) whole.drift = std::min(*part.drift, whole.drift.value_or(*part.drift));
  std::vector<std::uint64_t> steps;
  std::ranges::set_union(whole.steps, part.steps, std::back_inserter(steps));
  whole.steps = std::move(steps);
  for (const auto& [kind, reading] : part.readings) keep_worse(whole.readings[kind], reading);
  whole.rounding = std::max(whole.rounding, part.rounding);
  whole.measured += part.measured;
  whole.unmeasured += part.unmeasured;
  whole.differ |= part.differ;
  whole.has_unrecorded_steps |= part.has_unrecorded_steps;
  whole.is_blind |= part.is_blind;
  whole.skips_tensors |= part.skips_tensors;
  whole.lengths_differ |= part.lengths_differ;
}

}  // namespace opscope
