#include "analysis/compare/blame/tensor_differences.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/compare/align/gradient_pairs.h"
#include "analysis/compare/measure/cancellation.h"
#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/loss_scale.h"

namespace opscope {
namespace {

const Value* floating_result(const RunIndex& run, const OpInstance& instance) {
  const Value* const value =
      instance.op->outputs.empty() ? nullptr : run.trace().find_value(instance.op->outputs[0].value);
  const bool is_wanted = value != nullptr && is_floating(run.trace().layout(*value).dtype) &&
                         run.trace().label(*value) == nullptr && !run.may_hold_junk(*value);
  return is_wanted ? value : nullptr;
}

// The last result of each call of a model. Without a model, that of the program.
std::vector<const OpInstance*> outputs_of(const RunIndex& run, const StepIndex& step) {
  std::vector<const OpInstance*> outputs;
  const OpInstance* latest = nullptr;
  const OpInstance* last_of_all = nullptr;
  const auto has_many = [&](const OpInstance* instance) {
    return run.trace().element_count(*floating_result(run, *instance)) > 1;
  };
  for (const OpInstance& instance : run.instances_of(step)) {
    if (instance.op->phase != Phase::kForward || run.meaning(*instance.op).keeps_values()) continue;
    if (instance.op->module == 0 && latest != nullptr) outputs.push_back(std::exchange(latest, nullptr));
    if (floating_result(run, instance) == nullptr) continue;
    if (instance.op->module != 0) latest = &instance;
    if (last_of_all == nullptr || has_many(&instance) || !has_many(last_of_all)) last_of_all = &instance;
  }
  if (latest != nullptr) outputs.push_back(latest);
  if (outputs.empty() && last_of_all != nullptr && step.losses.empty()) outputs.push_back(last_of_all);
  return outputs;
}

// Tensors taken together as one.
class PooledDifference {
 public:
  void add(const Difference& difference) {
    const double squares = difference.rms * difference.rms * static_cast<double>(difference.count);
    squares_ += squares;
    error_squares_ += squares * difference.error * difference.error;
    count_ += difference.count;
  }

  bool is_empty() const { return count_ == 0; }
  double error() const { return squares_ == 0 ? 0 : std::sqrt(error_squares_ / squares_); }
  double rms() const { return std::sqrt(squares_ / static_cast<double>(count_)); }

 private:
  double squares_ = 0;
  double error_squares_ = 0;
  std::uint64_t count_ = 0;
};

class EndMeter {
 public:
  explicit EndMeter(const StepPair& step) : step_(step), reference_(step.reference), candidate_(step.candidate) {}

  StepEnds run(double scale, bool with_outputs) const {
    const StepIndex& theirs = step_.theirs;
    const StepIndex& ours = step_.ours;
    StepEnds ends{.is_recorded = true};
    ends.is_skipped_once = scale != 1 && was_skipped(reference_, theirs) != was_skipped(candidate_, ours);
    for (const Mark* loss : theirs.losses) {
      const Value* const value = reference_.trace().find_value(loss->value);
      if (reference_.trace().element_count(*value) == 1)
        ends.loss_share = std::min(ends.loss_share, share_of_terms(reference_, value));
    }
    // A step that one run did not finish has other ends.
    if (!end_alike(theirs, ours)) return ends;
    if (with_outputs) add_outputs(theirs, ours, ends);
    add_gradients(theirs, ours, scale, ends);
    if (!ends.is_skipped_once) add_parameters(theirs, ours, ends);
    return ends;
  }

 private:
  std::optional<Difference> measure(const Value* theirs, const Value* ours, double scale = 1) const {
    if (theirs == nullptr || ours == nullptr) return std::nullopt;
    return measure_least_difference(reference_.trace(), *theirs, candidate_.trace(), *ours, scale);
  }

  void add_outputs(const StepIndex& their_step, const StepIndex& our_step, StepEnds& ends) const {
    const auto theirs = outputs_of(reference_, their_step);
    const auto ours = outputs_of(candidate_, our_step);
    // In training the loss decides, which may leave out the rows of padding.
    const bool is_judged = our_step.losses.empty();
    for (const OpInstance* instance : ours) {
      const Value& value = *floating_result(candidate_, *instance);
      const OpInstance* other = instance->partner == kNoInstance ? nullptr : &reference_.instances()[instance->partner];
      if (!std::ranges::binary_search(theirs, other)) other = nullptr;
      if (other == nullptr && instance == ours.back() && !theirs.empty() &&
          std::ranges::equal(candidate_.trace().layout(value).shape,
                             reference_.trace().layout(*floating_result(reference_, *theirs.back())).shape))
        other = theirs.back();
      const auto difference = other != nullptr ? measure(floating_result(reference_, *other), &value) : std::nullopt;
      if (!difference) {
        ends.unmeasured += is_judged && (other != nullptr || instance == ours.back()) ? 1 : 0;
        continue;
      }
      const bool is_of_model = instance->op->module != 0;
      const double weight = is_of_model || difference->differs_in_nonfinite ? 1 : share_of_terms(candidate_, &value);
      ends.differences.push_back({EndKind::kOutput,
                                  {is_of_model ? Subject::kModelOutput : Subject::kFinalResult},
                                  difference->error * weight,
                                  is_judged});
    }
  }

  std::optional<Difference> moments_gap(const NamedPair& pair, double scale) const {
    const auto gradient = pair_gradient(step_, pair, scale);
    if (!gradient) return std::nullopt;
    const Digest& ours = gradient->candidates.front();
    return Difference{.error = gradient->error(),
                      .rms = std::max(gradient->reference.rms, ours.rms),
                      .count = ours.count / pair.candidate.size(),
                      .is_partial = true,
                      .differs_in_nonfinite = (gradient->reference.nonfinite() != 0) != (ours.nonfinite() != 0)};
  }

  // As backward leaves it or as the optimizer does. Either may have been changed in a way that does not matter.
  std::optional<Difference> gradient_gap(std::size_t named, const StepIndex& theirs, const StepIndex& ours,
                                         double scale) const {
    const auto accumulated = [](const RunIndex& run, const StepIndex& step, std::size_t index) {
      const auto found = step.gradients.find(index);
      return found == step.gradients.end() ? nullptr : run.trace().find_value(found->second->value);
    };
    const auto used = [](const StepIndex& step, std::size_t index) {
      const auto found = step.used_gradients.find(index);
      return found == step.used_gradients.end() ? nullptr : found->second;
    };
    const NamedPair* const pair = step_.named.of_candidate(named);
    if (pair == nullptr) return std::nullopt;
    if (!pair->has_order) return moments_gap(*pair, scale);
    const std::size_t partner = pair->reference.front();
    auto early = measure(accumulated(reference_, theirs, partner), accumulated(candidate_, ours, named), scale);
    const auto late = measure(used(theirs, partner), used(ours, named), scale);
    if (early && late) early->error = std::min(early->error, late->error);
    return early ? early : late;
  }

  void add_gradients(const StepIndex& theirs, const StepIndex& ours, double scale, StepEnds& ends) const {
    if (was_skipped(reference_, theirs) || was_skipped(candidate_, ours)) return;
    std::vector<std::pair<std::size_t, Difference>> differences;
    PooledDifference all;
    std::set<std::size_t> trained;
    for (const auto& [named, mark] : ours.gradients) trained.insert(trained.end(), named);
    for (const auto& [named, value] : ours.used_gradients) trained.insert(named);
    for (const std::size_t named : trained) {
      const auto difference = gradient_gap(named, theirs, ours, scale);
      // Whether a NaN does harm is for the diagnosis to say.
      if (difference && !difference->differs_in_nonfinite && !difference->is_discrete)
        all.add(differences.emplace_back(named, *difference).second);
      ends.unmeasured += difference ? 0 : 1;
      ends.paired_gradients += difference ? 1 : 0;
      ++ends.gradients;
    }
    if (all.is_empty()) return;
    // One far below the others is what is left of terms that cancel, as that of a bias before a normalisation is.
    const auto weighted = [&](const std::pair<std::size_t, Difference>& entry) {
      return entry.second.error * std::min(1.0, entry.second.rms / (kCancelledShare * all.rms() + 1e-300));
    };
    const auto worst = std::ranges::max(differences, {}, weighted);
    ends.differences.push_back({EndKind::kGradients, {Subject::kAllGradients}, all.error()});
    ends.differences.push_back({EndKind::kOneGradient,
                                subject_of(candidate_.named_tensors()[worst.first], Subject::kGradient),
                                weighted(worst)});
  }

  void add_parameters(const StepIndex& theirs, const StepIndex& ours, StepEnds& ends) const {
    // A vector's gradient may be all rounding, by which Adam moves it in whole steps. The next loss shows if it
    // matters.
    const bool skips_vectors = std::ranges::any_of(ends.differences, [](const EndDifference& difference) {
      return difference.kind == EndKind::kGradients && difference.error > 0;
    });
    PooledDifference all;
    for (const auto& [named, update] : ours.updates) {
      const NamedTensor& tensor = candidate_.named_tensors()[named];
      const auto* const other = step_.named.partner_in(theirs.updates, named);
      if (tensor.role != Role::kParameter || (skips_vectors && tensor.is_vector) || other == nullptr) continue;
      const auto difference = measure(other->after, update.after);
      if (difference && !difference->differs_in_nonfinite && !difference->is_discrete) all.add(*difference);
    }
    if (!all.is_empty()) ends.differences.push_back({EndKind::kParameters, {Subject::kAllParameters}, all.error()});
  }

  const StepPair& step_;
  const RunIndex& reference_;
  const RunIndex& candidate_;
};

}  // namespace

StepEnds measure_tensor_ends(const StepPair& step, double loss_scale, bool with_outputs) {
  return EndMeter(step).run(loss_scale, with_outputs);
}

}  // namespace opscope
