// The loss and the gradient norm have no sudden leap. docs/spikes.md gives the rules.
#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/laws/batch.h"
#include "analysis/laws/laws.h"
#include "analysis/laws/outliers.h"
#include "analysis/samples/find_samples.h"
#include "trace/leaps.h"

namespace opscope::laws {
namespace {

constexpr std::uint64_t kStepsToCompare = 8;
constexpr double kOutstanding = 3;
// No schedule and no hard batch does this.
constexpr double kAbsurdLoss = 100;
constexpr double kAbsurdGradient = 1e4;

struct Explanation {
  OpPlace place;
  BrokenLaw evidence;
  bool is_larger_sum = false;  // of as many more terms, which is no spike
};

class SpikeExplainer {
 public:
  SpikeExplainer(const Training& training, std::uint64_t step)
      : training_(training), trace_(training.trace), step_(step), history_(training, step) {}

  bool is_recorded() const { return !passes_in(step_).empty() && !history_.is_empty() && !trace_.skips_ops(); }

  bool has_steps_before() const {
    return step_ < kStepsToCompare / 2 ||
           (!passes_in(step_ - 1).empty() && !passes_in(step_ - kStepsToCompare / 2).empty());
  }

  // Another model or another task starts from a loss of its own.
  bool begins_other_training() const {
    const auto passes = passes_in(step_);
    const std::span earlier(training_.passes.data(), passes.data());
    const auto is_new_line = [&](const Pass& pass) {
      return std::ranges::none_of(earlier, [&](const Pass& other) { return other.event->stack == pass.event->stack; });
    };
    return std::ranges::any_of(passes, is_new_line) ||
           std::ranges::any_of(training_.parameters, [&](const Parameter& parameter) {
             return parameter.holder != nullptr && parameter.gradients.size() > 1 &&
                    parameter.gradients.front().pass->event->step == step_;
           });
  }

  Explanation explain(bool is_loss) const {
    if (auto found = overwritten_weights()) return *std::move(found);
    for (std::uint64_t back = std::min<std::uint64_t>(3, step_); back > 0; --back) {
      if (auto found = outstanding_update(step_ - back)) return *std::move(found);
    }
    return explain_pass(is_loss);
  }

  Explanation explain_pass(bool is_loss) const { return is_loss ? from_loss() : from_gradient(); }

 private:
  std::span<const Pass> passes_in(std::uint64_t step) const {
    return std::ranges::equal_range(training_.passes, step, {}, [](const Pass& pass) { return pass.event->step; });
  }

  bool is_history(std::uint64_t step, std::uint64_t of) const { return step < of && step + kStepsToCompare >= of; }

  // Such as a checkpoint that is loaded, or a layer that is initialised again.
  std::optional<Explanation> overwritten_weights() const {
    const auto before = passes_in(step_ - 1);
    if (before.empty() || step_ < 2) return std::nullopt;
    const LineHistory older(training_, step_ - 1);
    for (const Op& op : training_.ops_between(before.back().last_op, passes_in(step_).back().event->after_op)) {
      const Value* const output = op.in_optimizer || older.has_run_before(op) ? nullptr : first_output(trace_, op);
      if (output == nullptr || output->origin != Origin::kComputed || !has_role(trace_, *output, Role::kParameter) ||
          is_unchanged(trace_, first_input(trace_, op), output))
        continue;
      BrokenLaw evidence{Breach::kSpikeFromOverwrite};
      evidence.parameters = {std::string(trace_.text(trace_.label(*output)->name))};
      return Explanation{locate(trace_, op), std::move(evidence)};
    }
    return std::nullopt;
  }

  struct UpdateFigures {
    double squares = 0;
    double gradient_squares = 0;
    double rate = 0;
    const Update* update = nullptr;
  };

  std::map<std::uint64_t, UpdateFigures> figures_up_to(std::uint64_t step) const {
    std::map<std::uint64_t, UpdateFigures> figures;
    for (const Parameter& parameter : training_.parameters) {
      for (const Use& use : parameter.uses) {
        if (use.state->step != step && !is_history(use.state->step, step)) continue;
        const auto before = use.before == nullptr ? std::nullopt : trace_.digest(*use.before);
        const auto after = trace_.digest(*use.after);
        const auto gradient = use.gradient == nullptr ? std::nullopt : trace_.digest(*use.gradient);
        if (!before || !after) continue;
        UpdateFigures& own = figures[use.state->step];
        own.squares += std::pow(static_cast<double>(sketch_distance(*before, *after)), 2);
        own.gradient_squares += gradient ? std::pow(static_cast<double>(gradient->l2()), 2) : 0;
        own.rate = std::max(own.rate, rate_of(trace_, use).value_or(0));
        own.update = use.update;
      }
    }
    return figures;
  }

  std::optional<Explanation> outstanding_update(std::uint64_t step) const {
    auto figures = figures_up_to(step);
    const auto node = figures.extract(step);
    if (node.empty() || figures.size() < kFewestRepeats) return std::nullopt;
    const UpdateFigures& own = node.mapped();
    UpdateFigures usual;
    for (const auto& [earlier, other] : figures) {
      usual.squares = std::max(usual.squares, other.squares);
      usual.gradient_squares = std::max(usual.gradient_squares, other.gradient_squares);
    }
    usual.rate = figures.rbegin()->second.rate;
    constexpr double kSquared = kOutstanding * kOutstanding;
    if (usual.squares == 0 || own.squares < kSquared * usual.squares) return std::nullopt;
    const OpPlace place = training_.locate(*own.update->event);
    if (own.rate > kOutstanding * usual.rate && usual.rate > 0)
      return Explanation{place, {.breach = Breach::kSpikeFromRate, .usual = usual.rate, .seen = own.rate}};
    if (own.gradient_squares > kSquared * usual.gradient_squares) {
      const SpikeExplainer earlier(training_, step);
      Explanation found = earlier.is_recorded() ? earlier.from_gradient() : Explanation{};
      if (earlier.is_recorded() && found.evidence.breach != Breach::kSpikeUnexplained) return found;
    }
    return Explanation{
        place, {.breach = Breach::kSpikeFromUpdate, .usual = std::sqrt(usual.squares), .seen = std::sqrt(own.squares)}};
  }

  Explanation from_loss() const {
    const Pass* best = nullptr;
    double usual = 0;
    double most = -1;
    for (const Pass& pass : passes_in(step_)) {
      double own_usual = 0;
      for (const Pass& other : training_.passes) {
        if (other.event->stack == pass.event->stack && is_history(other.event->step, step_))
          own_usual = std::max(own_usual, peak_of(trace_, other.loss));
      }
      const double rise = peak_of(trace_, pass.loss) - own_usual;
      if (pass.loss != nullptr && (best == nullptr || rise > most))
        std::tie(best, usual, most) = std::tuple(&pass, own_usual, rise);
    }
    if (best == nullptr) return unexplained(passes_in(step_).front());
    return explain_outlier(*best, history_.first_outlier(*best->loss, usual));
  }

  Explanation from_gradient() const {
    const Gradient* best = nullptr;
    double usual = 0;
    double most = 0;
    for (const Parameter& parameter : training_.parameters) {
      double own_usual = 0;
      for (const Gradient& gradient : parameter.gradients) {
        const std::uint64_t step = gradient.pass->event->step;
        if (step != step_ && !is_history(step, step_)) continue;
        const double peak = peak_of(trace_, gradient.value);
        if (step != step_) own_usual = std::max(own_usual, peak);
        if (step == step_ && own_usual > 0 && peak > kOutstanding * own_usual && peak > most)
          std::tie(best, usual, most) = std::tuple(&gradient, own_usual, peak);
      }
    }
    if (best == nullptr) return unexplained(passes_in(step_).front());
    return explain_outlier(*best->pass, history_.first_outlier(*best->value, usual));
  }

  Explanation unexplained(const Pass& pass) const {
    const Op* const op = pass.loss == nullptr ? nullptr : trace_.find_op(pass.loss->op);
    return {op != nullptr ? locate(trace_, *op) : training_.locate(*pass.event), {Breach::kSpikeUnexplained}};
  }

  Explanation explain_outlier(const Pass& pass, const Outlier& outlier) const {
    BrokenLaw evidence{.usual = outlier.usual, .seen = outlier.seen, .tensors = {summarize(trace_, *outlier.value)}};
    if (outlier.is_data) {
      evidence.breach = Breach::kSpikeFromBatch;
      const bool is_loaded = outlier.op != nullptr && training_.code.loads_data(*outlier.op);
      OpPlace place =
          pass.loss == nullptr
              ? training_.locate(*pass.event)
              : locate_batch(LossGraph(training_, pass),
                             {0, is_loaded ? BatchSource::kLoader : BatchSource::kKept, outlier.value, outlier.op});
      place.step = step_;
      evidence.samples = samples_loaded(trace_, SpotKind::kOutlier, [&](const Value& tensor) {
        return tensor.storage == outlier.value->storage && peak_of(trace_, &tensor) == peak_of(trace_, outlier.value);
      });
      return {std::move(place), std::move(evidence)};
    }
    if (outlier.op == nullptr) return unexplained(pass);
    const Op& op = *outlier.op;
    if (trace_.kind(op) == OpKind::kCollective) {
      evidence.breach = Breach::kSpikeFromOtherRank;
    } else if (op.phase == Phase::kOptimizer) {
      evidence.breach = Breach::kSpikeFromUpdate;
    } else {
      evidence.breach = op.phase == Phase::kBackward ? Breach::kSpikeFromBackward : Breach::kSpikeFromForward;
      // The loss function is the first to notice that predictions and labels of the usual size do not fit.
      const bool only_compares =
          trace_.meaning(op).role == OpRole::kNllLoss || trace_.meaning(op).role == OpRole::kLogitLoss;
      const bool is_count = !is_floating(trace_.layout(*outlier.value).dtype);
      if (only_compares || is_count || outlier.seen < kOutstanding * outlier.usual)
        evidence.breach = Breach::kSpikeUnexplained;
      const bool divides = trace_.meaning(op).singularity == Singularity::kDivision ||
                           trace_.meaning(op).singularity == Singularity::kInverseRoot;
      if (const Value* divisor = divides && !op.inputs.empty() ? trace_.find_value(op.inputs.back().value) : nullptr)
        evidence.tensors.push_back(summarize(trace_, *divisor));
    }
    const bool is_larger_sum = trace_.meaning(op).has(kCancels) && history_.growth_of(op) >= 2 &&
                               outlier.seen < 2 * history_.growth_of(op) * outlier.usual;
    return {locate(trace_, op), std::move(evidence), is_larger_sum};
  }

  const Training& training_;
  const Trace& trace_;
  std::uint64_t step_;
  LineHistory history_;
};

// The summary has the rates even of steps whose ops were dropped.
std::optional<Explanation> jump_of_rate(const Training& training, std::span<const StepSummary> steps) {
  const auto rate_in = [](const StepSummary& step) {
    return step.learning_rates.empty() ? 0 : std::ranges::max(step.learning_rates).value_or(0);
  };
  for (std::size_t i = steps.size() - std::min<std::size_t>(steps.size() - 1, 3); i < steps.size(); ++i) {
    const double before = rate_in(steps[i - 1]);
    if (before == 0 || rate_in(steps[i]) <= kOutstanding * before) continue;
    if (training.updates.empty() && !training.trace.is_watched()) continue;
    OpPlace place = training.updates.empty() ? OpPlace{.rank = training.trace.rank}
                                             : training.locate(*training.updates.back().event);
    place.step = steps[i].step;
    return Explanation{std::move(place),
                       {.breach = Breach::kSpikeFromRate, .usual = before, .seen = rate_in(steps[i])}};
  }
  return std::nullopt;
}

void add_spike(Explanation found, const Spike& spike, double highest, Verdicts& verdicts) {
  found.evidence.spike = spike;
  // The first reward of a game is many times the loss before it, and small.
  const double least = std::max(highest, 1.0) * (spike.is_loss ? kAbsurdLoss : kAbsurdGradient);
  verdicts.add(finding_if(std::abs(spike.value) > least), std::move(found.place), std::move(found.evidence));
}

// The batch before has been run on the same weights, as a measure of what is usual.
std::optional<Explanation> explain_replayed(const Training& training, const BadStep& bad) {
  const std::vector<StepSummary> steps = read_summaries(training.trace.folder).steps;
  const SpikeExplainer explainer(training, bad.step);
  if (!recurs(bad, steps, bad.step) || !explainer.is_recorded()) return std::nullopt;
  if (!recurs(bad, steps, bad.step - 1)) return explainer.explain_pass(bad.trouble == Trouble::kLossSpike);
  return Explanation{
      {.rank = training.trace.rank, .step = bad.step},
      {.breach = Breach::kSpikeFromWeights, .seen = replayed_figure(bad, steps, bad.step - 1).value_or(0)}};
}

Explanation explain_watched(const Training& training, const BadStep& bad) {
  std::vector<StepSummary> before = read_summaries(training.trace.folder).steps;
  std::erase_if(before, [&](const StepSummary& one) { return one.step >= bad.step || one.step + 4 < bad.step; });
  const Explanation unseen{{.rank = training.trace.rank, .step = bad.step}, {Breach::kSpikeUnrecorded}};
  return before.empty() ? unseen : jump_of_rate(training, before).value_or(unseen);
}

// Returns whether the leap is one.
bool explain_leap(const Training& training, std::span<const StepSummary> before, const Leap& leap, Spike spike,
                  Verdicts& verdicts) {
  const SpikeExplainer explainer(training, spike.step);
  const Explanation unrecorded{{.rank = training.trace.rank, .step = spike.step}, {Breach::kSpikeUnrecorded}};
  if (explainer.is_recorded() && explainer.begins_other_training()) return false;
  Explanation found = explainer.is_recorded() ? explainer.explain(leap.is_loss) : unrecorded;
  if (found.is_larger_sum) return false;
  if (found.evidence.breach >= Breach::kSpikeUnexplained && !explainer.has_steps_before()) found = unrecorded;
  if (found.evidence.breach >= Breach::kSpikeUnexplained) found = jump_of_rate(training, before).value_or(found);
  // It may be the start of another model.
  if (!explainer.is_recorded() && found.evidence.breach == Breach::kSpikeUnrecorded &&
      std::abs(leap.value) < 2 * leap.highest)
    return false;
  add_spike(std::move(found), spike, leap.highest, verdicts);
  return true;
}

}  // namespace

bool check_spikes(const Training& training, Verdicts& verdicts) {
  const std::vector<StepSummary> steps = read_summaries(training.trace.folder).steps;
  LeapDetector detector;
  std::size_t explained = 0;
  std::uint64_t calm_from = 0;
  std::size_t losses = 0;
  for (std::size_t i = 0; i < steps.size() && explained < LeapDetector::kMostSpikesExplained; ++i) {
    losses += steps[i].loss && i >= LeapDetector::kFewestSteps && training.steps.contains(steps[i].step) ? 1 : 0;
    const auto leap = detector.add(steps[i]);
    if (!leap || steps[i].step < calm_from || !training.steps.contains(steps[i].step)) continue;
    const auto next = i + 1 == steps.size() ? std::nullopt
                      : leap->is_loss       ? steps[i + 1].loss
                                            : steps[i + 1].gradient_norm;
    const bool has_recovered = next && std::abs(*next - leap->usual) * 4 < std::abs(leap->value - leap->usual);
    if (!explain_leap(training, std::span(steps).first(i), *leap,
                      {leap->is_loss, steps[i].step, leap->usual, leap->value, has_recovered}, verdicts))
      continue;
    ++explained;
    calm_from = steps[i].step + LeapDetector::kStepsOfAftermath;
  }
  return losses != 0;
}

void tell_watched_spikes(const Training& training, Verdicts& verdicts) {
  const Trace& trace = training.trace;
  for (const BadStep& bad : trace.bad_steps) {
    if (!is_spike(bad.trouble) || !training.steps.contains(bad.step)) continue;
    if (auto found = trace.is_replay() ? explain_replayed(training, bad) : explain_watched(training, bad)) {
      const Spike spike{.is_loss = bad.trouble == Trouble::kLossSpike,
                        .step = bad.step,
                        .usual = bad.usual(),
                        .value = bad.value(),
                        .is_kept = bad.is_kept};
      add_spike(*std::move(found), spike, bad.highest(), verdicts);
    }
  }
}

}  // namespace opscope::laws
