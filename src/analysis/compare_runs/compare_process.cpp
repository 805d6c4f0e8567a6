#include "analysis/compare_runs/compare_process.h"

#include <algorithm>
#include <future>

#include "analysis/compare/blame/ends.h"
#include "analysis/compare/blame/returned_values.h"
#include "analysis/compare/measure/loss_differences.h"
#include "analysis/compare_runs/compare_window.h"
#include "analysis/compare_runs/find_offset.h"
#include "analysis/compare_runs/settings.h"

namespace opscope {
namespace {

using TracePointer = std::shared_ptr<const Trace>;

bool has_statistics(const Trace& trace) {
  const auto is_computed = [](const Value& value) { return value.origin == Origin::kComputed; };
  const auto digested = std::ranges::count_if(
      trace.values, [&](const Value& value) { return is_computed(value) && value.digest.is_known(); });
  return 2 * digested > std::ranges::count_if(trace.values, is_computed);
}

// A device's digests are all brief or none, so the ends tell.
bool has_brief_digests(const Trace& trace) {
  const auto is_brief = [&](ValueId id) {
    const Value* const value = trace.find_value(id);
    return value != nullptr && trace.digest_counts(*value).value_or(Digest{}).is_brief;
  };
  return std::ranges::any_of(trace.marks, is_brief, &Mark::value) ||
         std::ranges::any_of(trace.model_outputs, is_brief) ||
         (trace.marks.empty() && std::ranges::any_of(trace.values, is_brief, &Value::id));
}

// A step of the candidate as the reference counts it, or the other way round.
std::uint64_t shifted(std::uint64_t step, std::int64_t offset) {
  return step == StepRange::kOpenEnd
             ? step
             : static_cast<std::uint64_t>(std::max<std::int64_t>(0, static_cast<std::int64_t>(step) + offset));
}

class ProcessComparer {
 public:
  ProcessComparer(StepWindows& reference, StepWindows& candidate, const std::string& name,
                  const CompareOptions& options, bool has_ranks)
      : options_(options),
        reference_(reference),
        candidate_(candidate),
        progress_{.has_ranks = has_ranks},
        result_(progress_.result),
        rows_{name} {}

  Comparison run(const WindowVisitor& visit) && {
    begin();
    for (std::uint64_t first = shifted(0, -offset_); first != StepRange::kOpenEnd;) {
      const StepRange steps = window_from(first);
      const auto [theirs, ours] = read(steps);
      if (visit) visit(*theirs, for_reference(steps), *ours, steps);
      compare(theirs, ours, steps);
      if (steps.end == StepRange::kOpenEnd) compare_returned(*theirs, *ours);
      // After a finding, steps would only show its consequences.
      if ((!result_.findings.empty() || result_.ends.finding) && !options_.keeps_rows()) break;
      first = steps.end;
    }
    conclude();
    return std::move(result_);
  }

 private:
  StepRange for_reference(StepRange steps) const {
    return {shifted(steps.first, offset_), shifted(steps.end, offset_)};
  }

  StepRange window_from(std::uint64_t first) const {
    return {first, std::min(candidate_.end_of_window(first),
                            shifted(reference_.end_of_window(shifted(first, offset_)), -offset_))};
  }

  std::pair<TracePointer, TracePointer> read(StepRange steps) {
    auto theirs =
        std::async(std::launch::async | std::launch::deferred, [&] { return reference_.read(for_reference(steps)); });
    TracePointer ours = candidate_.read(steps);
    return {theirs.get(), std::move(ours)};
  }

  void begin() {
    auto [theirs, ours] = read(window_from(0));
    result_.settings = differing_settings(*theirs, *ours);
    skips_steps_ = theirs->skips_steps() || ours->skips_steps();
    for (const auto& [trace, if_filtered] :
         {std::pair{theirs.get(), WarningKind::kReferenceFiltered}, {ours.get(), WarningKind::kCandidateFiltered}}) {
      if (trace->skips_steps() || trace->skips_ops())
        result_.warnings.push_back({.kind = if_filtered, .text = std::string(trace->filters())});
    }
    for (const StoredSummaries* summaries : {&reference_.summaries(), &candidate_.summaries()}) {
      if (!summaries->damage.empty()) note_damage({&summaries->damage, 1});
    }
    offset_ = result_.step_offset = find_step_offset(std::move(theirs), std::move(ours), reference_, candidate_);
    std::erase_if(their_losses_, [&](const StepSummary& one) { return one.step < shifted(0, offset_); });
    for (StepSummary& one : their_losses_) one.step = shifted(one.step, -offset_);
  }

  void note_damage(std::span<const std::string> warnings) {
    result_.is_damaged |= !warnings.empty();
    merge_into(result_.warnings, reader_warnings(warnings));
  }

  std::uint64_t first_common_step(const Trace& theirs, const Trace& ours, std::uint64_t first) const {
    const auto from = [](const Trace& trace, std::uint64_t step) {
      const auto op = std::ranges::lower_bound(trace.ops, step, {}, &Op::step);
      return op == trace.ops.end() ? step : op->step;
    };
    for (std::uint64_t step = first;;) {
      const std::uint64_t next = from(ours, shifted(from(theirs, shifted(step, offset_)), -offset_));
      if (next <= step) return step;
      step = next;
    }
  }

  void compare(const TracePointer& theirs, const TracePointer& ours, StepRange steps) {
    const std::uint64_t first = first_common_step(*theirs, *ours, steps.first);
    auto indexing = std::async(std::launch::async | std::launch::deferred, [&] {
      return RunIndex(*theirs, for_reference(steps), -offset_, shifted(first, offset_));
    });
    RunIndex candidate(*ours, steps, 0, first);
    RunIndex reference = indexing.get();
    for (const auto& [run, tally] : {std::pair{&reference, &their_steps_}, {&candidate, &our_steps_}}) {
      note_damage(run->trace().warnings);
      progress_.hidden_rounding =
          std::max(progress_.hidden_rounding, hidden_rounding(run->trace(), tf32_of(run->trace())));
      tally->count += run->steps().size();
      if (run->steps().empty()) continue;
      tally->last = run->steps().rbegin()->first;
      is_measurable_ &= has_statistics(run->trace());
      is_brief_ |= has_brief_digests(run->trace());
    }
    is_measurable_ &= their_steps_.count + our_steps_.count != 0 || steps.end != StepRange::kOpenEnd;
    compare_window(reference, candidate, options_, progress_);
    if (!result_.ends.finding) judge_ends_up_to(steps.end, reference, candidate);
    if (options_.keeps_rows()) add_rows(reference, theirs, ours);
  }

  void judge_ends_up_to(std::uint64_t end, const RunIndex& reference, const RunIndex& candidate) {
    EndSeries series = progress_.series;
    series.losses_are_rescaled = result_.micro_batches_differ;
    const auto later = std::ranges::lower_bound(our_losses_, end, {}, &StepSummary::step);
    add_loss_differences(their_losses_, {our_losses_.begin(), later}, result_.loss_scales, series);
    const EndsJudgement judgement = judge_ends(series);
    if (!judgement.leap && end != StepRange::kOpenEnd && (result_.findings.empty() || options_.keeps_rows())) return;
    take_judgement(series, judgement, result_.findings.empty() ? nullptr : result_.findings.data(), result_.ends);
    const double scale = result_.loss_scales.empty() ? 1 : result_.loss_scales.back();
    if (judgement.leap && result_.ends.finding)
      place_leap(reference, candidate, *judgement.leap, scale, *result_.ends.finding);
  }

  void compare_returned(const Trace& theirs, const Trace& ours) {
    if (theirs.returned.empty() || ours.returned.empty()) return;
    if (theirs.returned.front().name.empty() && ours.returned.front().name.empty()) return;
    has_returned_ = true;
    progress_.flow.any_bit_differs |=
        !judge_returned_values(theirs, ours, options_.exact, progress_.series.trains, result_);
  }

  void add_rows(const RunIndex& reference, const TracePointer& theirs, const TracePointer& ours) {
    std::vector<TensorRow> rows = std::exchange(progress_.rows, {});
    std::unordered_set<const Value*> listed;
    for (TensorRow& row : rows) {
      row.is_finding =
          std::ranges::any_of(result_.findings, [&](const Finding& one) { return one.op.id == row.candidate.op->id; });
      if (options_.rows == RowDetail::kErrors && row.error)
        rows_.errors.push_back({row.candidate.op->id, *row.error, row.expected, row.is_finding});
      if (options_.rows == RowDetail::kEverything && result_.programs_differ) listed.insert(row.reference.value);
    }
    if (options_.rows != RowDetail::kEverything) return;
    std::vector<const Value*> outputs;
    for (const OpInstance& instance : reference.instances()) {
      reference.outputs(instance, outputs);
      for (const Value* output : outputs) {
        if (instance.partner == kNoInstance && !listed.contains(output))
          rows.push_back({.reference = {instance.op, output}});
      }
    }
    rows_ = {rows_.name, theirs, ours, std::move(rows)};
  }

  // Whether enough was held against its counterpart for an agreement to mean something.
  bool is_covered() const {
    const auto share = [](std::uint64_t part, std::uint64_t all) {
      return all == 0 ? 0 : static_cast<double>(part) / static_cast<double>(all);
    };
    std::uint64_t gradients = 0;
    std::uint64_t paired = 0;
    for (const auto& [step, ends] : progress_.series.steps) {
      gradients += ends.gradients;
      paired += ends.paired_gradients;
    }
    if (share(paired, gradients) > kCoveredShare && !progress_.flow.starts_apart) return true;
    if (has_returned_ && !progress_.series.trains) return true;
    if (result_.forward && result_.forward->tokens.each_has_others()) return false;
    return share(result_.paired_ops, std::max(result_.reference_ops, result_.candidate_ops)) > kAlikeShare ||
           (progress_.has_measured_output && !progress_.flow.starts_apart && !progress_.has_ranks);
  }

  void conclude() {
    Ends& ends = result_.ends;
    // Equal norms are no sign of equal tensors.
    if (is_brief_) ends.is_blind = ends.skips_tensors = true;
    ends.has_unrecorded_steps |= skips_steps_ && (their_losses_.empty() || our_losses_.empty());
    // What a program does after its last update, such as logging a norm, lies in one more step.
    const bool differ_after_training =
        !their_losses_.empty() && !our_losses_.empty() &&
        std::max(their_steps_.last, our_steps_.last) == std::min(their_steps_.last, our_steps_.last) + 1;
    ends.lengths_differ = lengths_differ(their_losses_, our_losses_) ||
                          (!skips_steps_ && their_steps_.last != our_steps_.last && !differ_after_training);
    if (result_.steps != std::max(their_steps_.count, our_steps_.count))
      result_.warnings.push_back(
          {.kind = WarningKind::kStepsDiffer, .counts = {their_steps_.count, our_steps_.count, result_.steps}});
    if (!is_measurable_) result_.warnings.push_back({WarningKind::kFewStatistics});
    // A resumed run also builds and loads its model in the first step.
    const auto [fewer, more] = std::minmax(result_.reference_ops, result_.candidate_ops);
    const bool is_same = !progress_.flow.any_bit_differs && result_.paired_ops == (offset_ == 0 ? more : fewer);
    result_.verdict = !result_.findings.empty()          ? Verdict::kDiverges
                      : !is_covered() || !is_measurable_ ? Verdict::kInconclusive
                      : is_same                          ? Verdict::kIdentical
                                                         : Verdict::kWithinRounding;
    if (options_.keeps_rows()) result_.ranks.push_back(std::move(rows_));
  }

  struct StepTally {
    std::uint64_t count = 0;
    std::uint64_t last = 0;
  };

  const CompareOptions& options_;
  StepWindows& reference_;
  StepWindows& candidate_;
  ComparisonSoFar progress_;
  Comparison& result_;
  RankRows rows_;
  std::int64_t offset_ = 0;
  std::vector<StepSummary> their_losses_ = reference_.summaries().steps;  // under the candidate's numbers
  const std::vector<StepSummary>& our_losses_ = candidate_.summaries().steps;
  StepTally their_steps_;
  StepTally our_steps_;
  bool skips_steps_ = false;
  bool is_measurable_ = true;
  bool is_brief_ = false;
  bool has_returned_ = false;
};

}  // namespace

Comparison compare_process(StepWindows& reference, StepWindows& candidate, const std::string& name,
                           const CompareOptions& options, bool has_ranks, const WindowVisitor& visit) {
  return ProcessComparer(reference, candidate, name, options, has_ranks).run(visit);
}

void merge_into(Comparison& whole, Comparison part) {
  whole.verdict = std::max(whole.verdict, part.verdict);
  whole.is_damaged |= part.is_damaged;
  merge_into(whole.ends, std::move(part.ends));
  // Each rank's own order stays.
  const auto place = [](const Finding& finding) { return std::pair(finding.op.step, finding.op.id); };
  const auto later = std::ranges::find_if(whole.findings, [&](const Finding& one) {
    return !part.findings.empty() && place(one) > place(part.findings.front());
  });
  whole.findings.insert(later, part.findings.begin(), part.findings.end());
  whole.findings.resize(std::min(whole.findings.size(), kMostFindings));
  if (whole.harmless.empty()) whole.harmless = std::move(part.harmless);
  if (whole.settings.empty()) whole.settings = std::move(part.settings);
  std::ranges::move(part.saved_pairs, std::back_inserter(whole.saved_pairs));
  std::ranges::move(part.ranks, std::back_inserter(whole.ranks));
  merge_into(whole.warnings, part.warnings);
  for (const double scale : part.loss_scales) {
    if (std::ranges::count(whole.loss_scales, scale) == 0) whole.loss_scales.push_back(scale);
  }
  if (part.forward && (!whole.forward || (part.forward->first_apart && !whole.forward->first_apart)))
    whole.forward = std::move(part.forward);
  if (whole.step_offset == 0) whole.step_offset = part.step_offset;
  whole.quantization_noise = std::max(whole.quantization_noise, part.quantization_noise);
  whole.programs_differ |= part.programs_differ;
  whole.micro_batches_differ |= part.micro_batches_differ;
  whole.steps = std::max(whole.steps, part.steps);
  whole.reference_ops += part.reference_ops;
  whole.candidate_ops += part.candidate_ops;
  whole.paired_ops += part.paired_ops;
  if (part.largest && (!whole.largest || part.largest->error > whole.largest->error)) whole.largest = part.largest;
}

}  // namespace opscope
