#include <algorithm>
#include <cmath>

#include "analysis/compare/blame/error_flow.h"

namespace opscope {
namespace {

// The L2 norm of an update.
double size_of(const Trace& trace, const StepIndex::Update& update) {
  const auto difference =
      update.before != nullptr ? measure_difference(trace, *update.before, trace, *update.after, 1) : std::nullopt;
  if (difference) return difference->error * difference->rms * std::sqrt(static_cast<double>(difference->count));
  return static_cast<double>(trace.digest(*update.after).value_or(Digest{}).l2());
}

std::vector<const OpInstance*> final_instances(const RunIndex& run, const StepIndex& step) {
  std::vector<const OpInstance*> found;
  for (const OpInstance& instance : run.instances_of(step)) {
    const Value* const output =
        instance.op->outputs.empty() ? nullptr : run.trace().find_value(instance.op->outputs.front().value);
    if (output != nullptr && run.is_final(*output)) found.push_back(&instance);
  }
  return found;
}

}  // namespace

const OpInstance* ErrorFlow::writer_of(const Value& value) const {
  const Value* const source = value.sources.empty() ? &value : candidate_.trace().find_value(value.sources.front());
  return source == nullptr ? nullptr : candidate_.producer(*source);
}

// Training magnifies any difference, rounding too, until the runs have little in common.
void ErrorFlow::check_for_drift(const StepIndex& step) {
  const auto is_lost = [&](const auto& entry) {
    const State& own = state(*candidate_.trace().find_value(entry.second->value));
    return own.partner != 0 && own.suspect == 0 && own.error > kUnrelated;
  };
  if (memory_.has_drifted || 2 * std::ranges::count_if(step.gradients, is_lost) <= std::ssize(step.gradients)) return;
  memory_.has_drifted = true;
  if (std::ranges::any_of(suspects_, &Suspect::is_confirmed)) return;
  memory_.starts_apart = step_ == 0;
  result_.ends.drift = step_;
}

void ErrorFlow::note_largest(const Subject& subject, double error) {
  if (memory_.has_drifted) return;
  if (!result_.largest || error > result_.largest->error) result_.largest = {subject, step_, error};
}

void ErrorFlow::join_loss(const Mark& reference, const Mark& candidate) {
  const Value& theirs = *reference_.trace().find_value(reference.value);
  const Value& ours = *candidate_.trace().find_value(candidate.value);
  const OpInstance* const writer = writer_of(ours);
  if (writer == nullptr || !compare_input(theirs, ours, *writer)) return;
  confirm_suspect(state(ours), {Subject::kLoss}, true);
  note_largest({Subject::kLoss}, state(ours).error);
}

void ErrorFlow::join_gradient(std::size_t named, const Mark& reference, const Mark& candidate, double typical_rms) {
  const Value& theirs = *reference_.trace().find_value(reference.value);
  const Value& ours = *candidate_.trace().find_value(candidate.value);
  const OpInstance* const writer = writer_of(ours);
  const auto difference = measure(theirs, ours);
  if (writer == nullptr || !difference) return;
  memory_.any_gradient_differs |= !difference->is_identical;
  // One that cancels, as that of a bias before a normalisation does, is nothing but rounding.
  const double weight = std::min(1.0, difference->rms / (kCancelledShare * typical_rms + 1e-300));
  if (are_alike_) compare_input(theirs, ours, *writer, weight);
  State& own = state(ours);
  State weighed = own;
  weighed.error = static_cast<float>(difference->error * weight);
  if (weighed.error < kSurvivalMargin * own.noise) weighed.suspect = 0;
  const Subject subject = subject_of(candidate_.named_tensors()[named], Subject::kGradient);
  confirm_suspect(weighed, subject, true);
  note_largest(subject, weighed.error);
  own.error = static_cast<float>(difference->error);
  if (weighed.suspect == 0) std::tie(own.suspect, own.noise) = std::pair(0, own.error);
}

void ErrorFlow::find_missing_gradients(const StepIndex& reference, const StepIndex& candidate) {
  // A program that trains by autograd.grad shows none.
  if (reference.gradients.empty() || candidate.gradients.empty()) return;
  // Without a cut, rounding may have sent no sample to an expert.
  for (std::size_t i = 0; gradient_cut_ && i < candidate_.named_tensors().size(); ++i) {
    const std::optional<std::size_t> partner = named_.partner(i);
    const NamedTensor& named = candidate_.named_tensors()[i];
    const bool has_gradient = candidate.gradients.contains(i);
    if (!partner || named.first_reader == nullptr || has_gradient == reference.gradients.contains(*partner)) continue;
    Suspect suspect = *gradient_cut_;
    suspect.error = 1;
    State own{.error = 1};
    add_suspect(own, std::move(suspect));
    confirm_suspect(own, subject_of(named, Subject::kGradient), true);
    return;
  }
}

// In low precision, what a detach takes from a gradient may stay within the noise of each op. The parameters just
// before it then have plainly worse gradients than those just after.
void ErrorFlow::judge_detach(const StepIndex& candidate) {
  constexpr std::size_t kNeighbours = 5;
  if (!gradient_cut_ || candidate_.meaning(*gradient_cut_->instance.op).role != OpRole::kDetach) return;
  Suspect suspect = *gradient_cut_;
  std::array<std::vector<std::pair<double, std::size_t>>, 2> sides;
  for (const auto& [named, mark] : candidate.gradients) {
    const Op* const reader = candidate_.named_tensors()[named].first_reader;
    const State& own = state(*candidate_.trace().find_value(mark->value));
    if (reader != nullptr && own.partner != 0)
      sides[reader->id < suspect.instance.op->id ? 0 : 1].emplace_back(own.error, named);
  }
  std::ranges::reverse(sides[0]);
  for (auto& side : sides) {
    if (side.empty()) return;
    side.resize(std::min(side.size(), kNeighbours));
    std::ranges::sort(side);
  }
  const auto [error, named] = sides[0][sides[0].size() / 2];
  const double noise = sides[1][sides[1].size() / 2].first;
  if (error < std::max(kLargeError, kLeastMargin * noise)) return;
  std::tie(suspect.error, suspect.expected) = std::pair(error, noise);
  State own{.error = static_cast<float>(error)};
  add_suspect(own, std::move(suspect));
  confirm_suspect(own, subject_of(candidate_.named_tensors()[named], Subject::kGradient), true);
}

void ErrorFlow::join_updates(const StepIndex& reference, const StepIndex& candidate) {
  double their_squares = 0;
  double our_squares = 0;
  const Value* coarse_parameter = nullptr;
  for (const auto& [named, ours] : candidate.updates) {
    const auto* const theirs = named_.partner_in(reference.updates, named);
    if (theirs == nullptr || ours.after == nullptr || theirs->after == nullptr) continue;
    if (!are_alike_ && candidate_.named_tensors()[named].role == Role::kBuffer) continue;
    join_update(named, *theirs, ours);
    if (candidate_.named_tensors()[named].role != Role::kParameter ||
        rounding_of(candidate_.trace().layout(*ours.after).dtype) < kLowPrecision)
      continue;
    their_squares += std::pow(size_of(reference_.trace(), *theirs), 2);
    our_squares += std::pow(size_of(candidate_.trace(), ours), 2);
    if (coarse_parameter == nullptr) coarse_parameter = ours.after;
  }
  if (memory_.has_skipped || coarse_parameter == nullptr || our_squares >= kLostUpdate * kLostUpdate * their_squares)
    return;
  const double lost = 1 - std::sqrt(our_squares / their_squares);
  State own{.error = static_cast<float>(lost)};
  add_suspect(
      own, {.cause = DivergenceCause::kUpdateLost, .instance = *candidate_.producer(*coarse_parameter), .error = lost});
  confirm_suspect(own, {Subject::kAllUpdates}, true);
}

double ErrorFlow::noise_of_update(const NamedTensor& tensor, const StepIndex::Update& reference,
                                  const StepIndex::Update& candidate, const Difference& difference) {
  const float noise = state(*candidate.after).noise;
  const double norm = difference.rms * std::sqrt(static_cast<double>(difference.count)) + 1e-300;
  const double before =
      candidate.before != nullptr && tensor.role == Role::kParameter ? state(*candidate.before).noise : 0;
  // Adam moves an element by a whole step in the direction of its gradient, even one that is next to zero.
  // Any share of a vector's gradient may be exactly that, as for the bias of attention's keys.
  const bool may_cancel = tensor.is_vector && memory_.any_gradient_differs && !memory_.optimizers_differ;
  const bool is_adaptive = tensor.role == Role::kParameter && is_adaptive_;
  // In a small tensor, a few such elements are much of the whole.
  const double flips = memory_.any_gradient_differs ? 1 / std::sqrt(static_cast<double>(difference.count) + 1) : 0;
  const double share = !is_adaptive ? kPlainUpdateGain * noise
                       : may_cancel ? 1
                                    : std::min(1.0, std::sqrt(noise) + flips);
  const double moved =
      std::max({size_of(reference_.trace(), reference) / norm, size_of(candidate_.trace(), candidate) / norm,
                tensor.role == Role::kParameter ? 0.0 : 1.0});
  // A kernel takes 1 - beta in float32, which for 0.999 is off by 6e-5, where Python takes it in double.
  const auto is_fused = [](const RunIndex& run, const Value& value) {
    const OpInstance* const writer = run.producer(value);
    return writer != nullptr &&
           (run.trace().kind(*writer->op) == OpKind::kContainer || is_kernel(run.trace().kind(*writer->op)));
  };
  const double least_share =
      is_fused(reference_, *reference.after) || is_fused(candidate_, *candidate.after) ? kFactorRounding : 0;
  return kNoiseCarriedOver * before + moved * std::max(share, least_share) + difference.rounding;
}

// An optimizer's many forms are held against each other by their results alone.
void ErrorFlow::join_update(std::size_t named, const StepIndex::Update& reference, const StepIndex::Update& candidate) {
  const NamedTensor& tensor = candidate_.named_tensors()[named];
  const OpInstance* const writer = candidate_.producer(*candidate.after);
  auto difference = measure_difference(reference_.trace(), *reference.after, candidate_.trace(), *candidate.after, 1);
  if (!difference || writer == nullptr) return;
  memory_.any_bit_differs |= !difference->is_identical;
  State& own = state(*candidate.after);
  if (memory_.has_skipped && tensor.role != Role::kBuffer) {
    own = {.noise = kMostError, .is_known = true};
  } else if (writer->in_optimizer && !difference->is_discrete) {
    own.noise = static_cast<float>(noise_of_update(tensor, reference, candidate, *difference));
    const bool is_beyond = own.suspect == 0 && difference->error > kUpdateMargin * own.noise;
    if (is_beyond && scale_left_in_ != 0) {
      own.suspect = scale_left_in_;
    } else if (is_beyond) {
      // Otherwise the way back from an update leads through ops that merely have no partner.
      Suspect suspect =
          are_alike_ && !memory_.is_resumed
              ? blame_path(*reference.after, *candidate.after, *writer)
              : Suspect{.instance = *writer, .reference_value = reference.after, .value = candidate.after};
      if (suspect.instance.in_optimizer)
        suspect.cause =
            own.is_scaled && difference->shift > kOtherScale ? DivergenceCause::kScaleLeftIn : DivergenceCause::kUpdate;
      std::tie(suspect.error, suspect.expected) = std::pair(difference->error, own.noise);
      add_suspect(own, std::move(suspect));
    }
  } else if (are_alike_) {
    compare_input(*reference.after, *candidate.after, *writer);
  }
  record_measurement(own, *reference.after, *difference, kUpdateMargin);
  confirm_suspect(own, subject_of(tensor, Subject::kTensor), true);
}

// Without training, the last tensor is what the program was run for, by whichever ops it was made.
void ErrorFlow::join_final_values(const StepIndex& reference, const StepIndex& candidate) {
  if (!candidate.losses.empty()) return;
  const auto theirs = final_instances(reference_, reference);
  const auto ours = final_instances(candidate_, candidate);
  if (theirs.size() != ours.size()) return;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const Value& value = *candidate_.trace().find_value(ours[i]->op->outputs.front().value);
    if (ours[i]->partner != kNoInstance && theirs[i]->partner != kNoInstance) continue;
    if (compare_input(*reference_.trace().find_value(theirs[i]->op->outputs.front().value), value, *ours[i]))
      confirm_suspect(state(value), {Subject::kAnyResult}, false);
  }
}

}  // namespace opscope
