#include "analysis/compare_runs/compare_window.h"

#include <algorithm>
#include <utility>

#include "analysis/compare/align/alignment.h"
#include "analysis/compare/blame/carried_state.h"
#include "analysis/compare/blame/tensor_differences.h"
#include "analysis/compare/classify/gradient_cause.h"
#include "analysis/compare/classify/saved_pairs.h"
#include "analysis/compare/classify/step_findings.h"
#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/loss_scale.h"
#include "analysis/compare_runs/forward_passes.h"

namespace opscope {
namespace {

constexpr std::size_t kMostHarmless = 5;

class WindowComparer {
 public:
  WindowComparer(RunIndex& reference, RunIndex& candidate, const CompareOptions& options, ComparisonSoFar& progress)
      : reference_(reference),
        candidate_(candidate),
        options_(options),
        progress_(progress),
        result_(progress.result),
        named_(reference, candidate),
        aligner_(reference, candidate),
        flow_(reference, candidate, named_, options, progress.flow, result_,
              options.keeps_rows() ? &progress.rows : nullptr),
        saved_(reference, candidate, options, result_.warnings) {}

  void run() {
    for (const auto& [number, ours] : candidate_.steps()) {
      const auto theirs = reference_.steps().find(number);
      if (theirs != reference_.steps().end()) compare_step({reference_, candidate_, named_, theirs->second, ours});
    }
    std::ranges::move(saved_.all(), std::back_inserter(result_.saved_pairs));
    saved_.add_to(progress_.rows);
  }

 private:
  // What the passes over one step hand on.
  struct Step : StepPair {
    bool is_first = false;
    bool is_resumed_here = false;
    bool follows_resume = false;
    bool are_alike = false;
    bool may_pair_tokens = false;
    double loss_scale = 1;
    std::optional<ForwardPasses> forward;
  };

  void compare_step(const StepPair& pair) {
    Step step{pair, result_.steps++ == 0};
    step.is_resumed_here =
        (step.is_first && result_.step_offset != 0) ||
        reference_.named().is_rebuilt_in(step.theirs.number) != candidate_.named().is_rebuilt_in(step.ours.number);
    step.follows_resume = std::exchange(progress_.has_just_resumed, step.is_resumed_here);
    progress_.flow.is_resumed |= step.is_resumed_here;
    progress_.series.trains |= !step.ours.losses.empty();
    result_.micro_batches_differ |=
        step.ours.is_finished && step.theirs.is_finished && step.ours.losses.size() != step.theirs.losses.size();

    align(step);
    step.loss_scale = relative_loss_scale(reference_, candidate_, step.ours.number, options_);
    StepEnds& ends = progress_.series.steps[step.ours.number] =
        measure_tensor_ends(step, step.loss_scale, step.are_alike);
    if (step.are_alike && !step.ours.losses.empty() && end_alike(step.theirs, step.ours)) note_lone_buffer(step, ends);
    if (result_.findings.empty()) {
      blame(step, ends);
    } else if (options_.keeps_rows()) {
      follow_for_rows(step, step.are_alike);
    }
  }

  // Such as a running mean, which no loss of training shows. It may be a mere cache, so it is no finding.
  void note_lone_buffer(const Step& step, StepEnds& ends) {
    std::set<const StepIndex::Update*> paired;
    for (const auto& [named, ours] : step.ours.updates) {
      if (const auto* theirs = named_.partner_in(step.theirs.updates, named)) paired.insert({theirs, &ours});
    }
    for (const auto& [run, index] : {std::pair(&reference_, &step.theirs), std::pair(&candidate_, &step.ours)}) {
      for (const auto& [named, update] : index->updates) {
        const NamedTensor& tensor = run->named_tensors()[named];
        if (tensor.role != Role::kBuffer || paired.contains(&update) || update.before == nullptr ||
            update.after == nullptr)
          continue;
        const auto change = measure_difference(run->trace(), *update.before, run->trace(), *update.after, 1);
        if (!change || change->is_identical || change->is_discrete) continue;
        ++ends.unmeasured;
        if (std::ranges::count(result_.warnings, WarningKind::kLoneBuffer, &Warning::kind) == 0)
          result_.warnings.push_back(
              {.kind = WarningKind::kLoneBuffer, .number = run == &candidate_ ? 1.0 : 0.0, .text = tensor.name});
      }
    }
  }

  void align(Step& step) {
    const bool ops_pair = aligner_.align(step.theirs, step.ours);
    const bool has_rows = ForwardPasses::have_rows(step);
    const bool needs_anchors =
        has_rows || step.is_first || step.is_resumed_here || (!ops_pair && step.ours.losses.empty());
    step.may_pair_tokens =
        end_alike(step.theirs, step.ours) && (has_rows || !progress_.moves_tokens) && !options_.exact;
    if (result_.findings.empty() && step.may_pair_tokens && needs_anchors) {
      const ForwardPasses& forward = step.forward.emplace(step, progress_.hidden_rounding);
      progress_.moves_tokens |= forward.moves_tokens();
      progress_.has_measured_output |= forward.has_output();
      if (step.is_first) result_.quantization_noise = forward.quantization_noise();
    }
    progress_.series.rounding = std::max(progress_.series.rounding, result_.quantization_noise / 2);
    step.are_alike = options_.exact || (ops_pair && weights_have_same_layout_ && !progress_.moves_tokens &&
                                        result_.quantization_noise == 0);
    if (!step.are_alike) aligner_.unpair(step.ours, parameters_are_alike());
    add_overlap(step, step.are_alike);
  }

  void blame(Step& step, StepEnds& ends) {
    const std::size_t first_row = progress_.rows.size();
    const bool had_drifted = has_drifted();
    flow_.follow_step(step.theirs, step.ours, step.are_alike);
    auto of_gradients =
        step.are_alike || ends.is_skipped_once || had_drifted ? std::nullopt : judge_gradients(step, step.loss_scale);
    StepSuspects suspects = suspects_in_ops_and_state(step);
    if (!step.forward && step.may_pair_tokens && (of_gradients || !suspects.of_ops.empty()))
      step.forward.emplace(step, progress_.hidden_rounding);
    if (step.forward) {
      step.forward->add_outputs(ends, step.are_alike, step.ours.losses.empty());
      step.forward->add_to(std::span(progress_.rows).subspan(first_row));
      if (step.forward->matters(ends) && !had_drifted) add_stretch(*step.forward, step.are_alike, suspects);
    } else if (!step.are_alike && !progress_.series.trains) {
      ++ends.unmeasured;
    }
    add_findings(root_cause_first(std::move(suspects)), std::move(of_gradients));

    const Finding* const finding = result_.findings.empty() ? nullptr : result_.findings.data();
    for (EndDifference& end : ends.differences) {
      // An excess that is nobody's fault is left to the end's own room.
      if (finding == nullptr && end.expected < end.error) end.expected.reset();
    }
    if (step.forward && (!result_.forward || finding != nullptr)) result_.forward = step.forward->summary(finding);
    if (finding != nullptr || &step.ours == &candidate_.steps().rbegin()->second) add_harmless();
  }

  StepSuspects suspects_in_ops_and_state(const Step& step) const {
    StepSuspects suspects{.is_resumed_here = step.is_resumed_here};
    if (!options_.exact) {
      if (step.is_resumed_here || step.follows_resume) suspects.of_state = unrestored_state(step, step.is_resumed_here);
      if (!progress_.flow.has_skipped) suspects.of_setting = differing_setting(step);
    }
    std::ranges::copy_if(flow_.suspects(), std::back_inserter(suspects.of_ops), [&](const Suspect& one) {
      // The op that loads a tensor says less than the check of the state does.
      const bool loads = one.value != nullptr && candidate_.trace().label(*one.value) != nullptr &&
                         (one.instance.op->module == 0 || one.cause == DivergenceCause::kCarriedTensor);
      const bool can_be_placed = step.are_alike || one.instance.op->phase == Phase::kOptimizer;
      return one.is_confirmed && can_be_placed && (!loads || suspects.of_state.empty());
    });
    return suspects;
  }

  void add_stretch(const ForwardPasses& forward, bool are_alike, StepSuspects& suspects) const {
    std::optional<Suspect> suspect = forward.explain();
    if (!suspect) return;
    const bool is_in_inputs = !suspect->name.empty() || suspect->cause == DivergenceCause::kQuantized ||
                              suspect->cause == DivergenceCause::kData;
    if (are_alike && suspects.of_ops.empty() && !is_in_inputs && forward.is_stretch_shared()) return;
    suspects.of_stretch = std::move(suspect);
    suspects.first_op_agrees = !suspects.of_ops.empty() && forward.agrees(*suspects.of_ops.front().instance.op);
    suspects.most_weights_differ = most_weights_differ();
  }

  // After an update, the anchors' errors start from those of the parameters, which the ends have judged.
  bool has_drifted() const { return progress_.flow.has_drifted || progress_.flow.has_skipped; }

  // Only then do the ops that clip and update them come in the same order.
  bool parameters_are_alike() const {
    return std::ranges::all_of(
        named_.all(), [](const NamedPair& pair) { return pair.has_order && pair.reference == pair.candidate; });
  }

  bool most_weights_differ() const {
    std::int64_t balance = 0;
    for (std::size_t i = 0; i < candidate_.named_tensors().size(); ++i) {
      const NamedTensor& tensor = candidate_.named_tensors()[i];
      const NamedPair* const pair = named_.of_candidate(i);
      if (tensor.role == Role::kParameter && !tensor.is_vector && pair != nullptr)
        balance += pair->values_differ ? 1 : -1;
    }
    return balance > 1;
  }

  void add_overlap(const StepPair& step, bool are_alike) {
    const Overlap overlap = aligner_.overlap(step.theirs, step.ours);
    result_.reference_ops += overlap.theirs;
    result_.candidate_ops += overlap.ours;
    result_.paired_ops += overlap.paired;
    result_.programs_differ |= !are_alike;
  }

  // Asking for rows must not change what the comparison says.
  void follow_for_rows(const StepPair& step, bool are_alike) {
    const auto kept = std::tuple(result_.warnings, result_.largest, result_.loss_scales, result_.ends.drift);
    flow_.follow_step(step.theirs, step.ours, are_alike);
    std::tie(result_.warnings, result_.largest, result_.loss_scales, result_.ends.drift) = kept;
  }

  std::optional<Finding> judge_gradients(const StepPair& step, double scale) {
    if (progress_.has_ranks || !end_alike(step.theirs, step.ours) || was_skipped(candidate_, step.ours))
      return std::nullopt;
    const std::vector<ParameterPair> pairs = pair_gradients(step, scale);
    const auto wrong = progress_.gradients.judge(step.ours.number, pairs, progress_.series.rounding);
    return wrong ? explain_gradients(*wrong, step, pairs, progress_.has_measured_output) : std::nullopt;
  }

  void add_findings(const std::vector<Suspect>& suspects, std::optional<Finding> of_gradients) {
    const bool is_explained = !suspects.empty() && suspects.front().instance.op->phase != Phase::kOptimizer;
    if (of_gradients && !is_explained) result_.findings.push_back(*std::move(of_gradients));
    for (const Suspect& suspect : suspects) {
      const bool is_told = !lines_
                                .insert({line_of(candidate_.trace(), *suspect.instance.op),
                                         suspect.name.empty() ? DivergenceCause{} : suspect.cause})
                                .second;
      if (is_told || result_.findings.size() == kMostFindings ||
          (!result_.findings.empty() && !suspect.is_setting && suspect.cause != DivergenceCause::kRandom))
        continue;
      auto& divergence = result_.findings.emplace_back(make_finding(reference_, candidate_, suspect)).as<Divergence>();
      saved_.add_to(divergence, suspect);
      if (progress_.flow.is_resumed) divergence.omission = omission_of(divergence);
    }
  }

  void add_harmless() {
    if (result_.programs_differ || progress_.flow.is_resumed) return;
    for (const Suspect& suspect : flow_.suspects()) {
      if (suspect.is_confirmed || result_.harmless.size() == kMostHarmless) break;
      if (lines_.insert({line_of(candidate_.trace(), *suspect.instance.op), {}}).second)
        result_.harmless.push_back(make_finding(reference_, candidate_, suspect));
    }
  }

  RunIndex& reference_;
  RunIndex& candidate_;
  const CompareOptions& options_;
  ComparisonSoFar& progress_;
  Comparison& result_;
  const NamedPairs named_;
  // Any two transformers have much the same ops in the same order, but a port has its own layout of the weights.
  const bool weights_have_same_layout_ = std::ranges::all_of(named_.all(), &NamedPair::has_order);
  OpAligner aligner_;
  ErrorFlow flow_;
  SavedPairs saved_;
  std::set<std::pair<FrameId, DivergenceCause>> lines_;  // that have been told of
};

}  // namespace

void compare_window(RunIndex& reference, RunIndex& candidate, const CompareOptions& options,
                    ComparisonSoFar& progress) {
  for (const RunIndex* run : {&reference, &candidate}) {
    for (const Layout& layout : run->trace().layouts)
      progress.series.rounding = std::max(progress.series.rounding, rounding_of(layout.dtype));
  }
  progress.series.rounding = std::max(progress.series.rounding, progress.hidden_rounding);
  WindowComparer(reference, candidate, options, progress).run();
}

}  // namespace opscope
