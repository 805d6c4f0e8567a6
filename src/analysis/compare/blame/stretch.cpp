#include "analysis/compare/blame/stretch.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {

double rounding_of_passes(const Activations& reference, const Activations& candidate) {
  double rounding = rounding_of(DType::kFloat32);
  for (const Activations* run : {&reference, &candidate}) {
    for (const Activation& activation : run->all())
      rounding = std::max(rounding, rounding_of(run->trace().layout(*activation.value).dtype));
  }
  return rounding;
}

WeightNoise weight_noise(const StepPair& step) {
  WeightNoise noise;
  const Trace& trace = step.candidate.trace();
  const bool is_first = std::ranges::any_of(trace.parameter_states, [&](const ParameterState& state) {
    return state.is_initial && state.step == step.ours.number && &state == trace.parameter_states.data();
  });
  if (is_first || step.ours.number == 0 || step.theirs.number == 0) return noise;
  double worst = 0;
  for (const auto& [named, ours] : step.ours.updates) {
    const auto* const theirs = step.named.partner_in(step.theirs.updates, named);
    if (theirs == nullptr || theirs->before == nullptr || ours.before == nullptr) continue;
    const auto difference = measure_difference(step.reference.trace(), *theirs->before, trace, *ours.before, 1);
    if (!difference || step.candidate.named_tensors()[named].role == Role::kOptimizerState) continue;
    noise[named] = difference->error;
    if (!step.candidate.named_tensors()[named].is_vector) worst = std::max(worst, difference->error);
  }
  // One that is fused or transposed cannot be measured, and has moved like the others.
  for (std::size_t named = 0; named < step.candidate.named_tensors().size(); ++named)
    noise.try_emplace(named,
                      noise.empty() || step.ours.updates.empty() ? kSmallError : std::max(worst, kArgumentRounding));
  return noise;
}

AnchorFlow::AnchorFlow(const Anchors& anchors, double rounding, WeightNoise weight_noise)
    : anchors_(anchors), rounding_(rounding), weight_noise_(std::move(weight_noise)) {
  for (const Activation& activation : anchors.candidate().all()) {
    const ActivationId id = anchors.candidate().id_of(activation);
    State& own = states_.emplace_back(inflow_of(activation));
    if (anchors[id].partner == nullptr) continue;
    judge_anchor(id);
    if (!stretch_ && anchors[id].is_end && is_beyond(id)) stretch_ = stretch_before(id);
    if (!stretch_ && own.wrong_output != kNone && is_added_to_stream(id)) stretch_ = stretch_before(own.wrong_output);
    if (own.wrong_output != kNone && kSurvivalMargin * anchors[id].error < anchors[own.wrong_output].error)
      own.wrong_output = kNone;
    if (is_beyond(id) && anchors[id].is_certain && activation.returned_by != 0) own.wrong_output = id;
  }
  if (stretch_) move_to_steepest(stretch_->last);
}

// An error that has crept up to the ceiling began where it rose most.
void AnchorFlow::move_to_steepest(ActivationId last) {
  const auto rise = [&](ActivationId id) { return anchors_[id].error / std::hypot(states_[id].inflow, rounding_); };
  if (rise(last) > margin_of(ErrorClass::kStable) || anchors_[last].error < kUsualCeiling) return;
  std::vector<bool> is_ancestor(last + 1);
  is_ancestor[last] = true;
  ActivationId steepest = last;
  for (ActivationId id = last + 1; id-- > 0;) {
    if (!is_ancestor[id]) continue;
    for (const ActivationId parent : anchors_.candidate()[id].parents) is_ancestor[parent] = true;
    if (agrees(id) && !states_[id].follows_choice && anchors_[id].error > kSmallError && rise(id) > rise(steepest))
      steepest = id;
  }
  if (steepest == last || rise(steepest) <= kSurvivalMargin) return;
  states_[steepest].allowed = kSurvivalMargin * std::hypot(states_[steepest].inflow, rounding_);
  stretch_ = stretch_ending_with(steepest);
}

void AnchorFlow::judge_anchor(ActivationId id) {
  const Activation& activation = anchors_.candidate()[id];
  const Anchor& anchor = anchors_[id];
  State& own = states_[id];
  // If its inputs agree, a product is off only by what cancels in it.
  const bool cancels = anchors_.candidate().trace().meaning(*activation.op).has(kCancels) &&
                       std::ranges::all_of(activation.parents, [&](ActivationId parent) { return agrees(parent); });
  const bool amplifies = std::exchange(own.amplifies, false) || cancels;
  own.allowed = allowed_error_of_anchor(own.inflow, rounding_,
                                        amplifies ? ErrorClass::kAmplifying : ErrorClass::kStable, anchor.tokens);
  if (anchor.is_end) own.allowed = std::min(own.allowed, std::max(kUsualCeiling, kLeapMargin * rounding_));
  double noise = anchor.error;
  if (own.follows_choice) {
    // Rounding sways the choice for a few tokens, and a fault shows in most.
    own.is_unjudged = !anchor.median && anchor.error > own.allowed;
    if (anchor.median <= own.allowed) own.allowed = std::max(own.allowed, anchor.error);
    noise = anchor.median.value_or(std::min(anchor.error, own.noise));
  }
  if (agrees(id)) own.noise = noise;
}

AnchorFlow::State AnchorFlow::inflow_of(const Activation& activation) const {
  const Trace& trace = anchors_.candidate().trace();
  const OpMeaning& meaning = trace.meaning(*activation.op);
  State own{.amplifies = meaning.has(kAmplifies) || meaning.hides_ops()};
  for (const ActivationId parent : activation.parents) {
    own.inflow = std::max(own.inflow, states_[parent].noise);
    own.wrong_output = std::min(own.wrong_output, states_[parent].wrong_output);
    own.amplifies |= states_[parent].amplifies;
    own.follows_choice |= states_[parent].follows_choice;
  }
  for (const WeightUse& use : activation.weights) {
    if (const auto found = weight_noise_.find(use.named); found != weight_noise_.end())
      own.inflow = std::max(own.inflow, std::min(found->second, kSmallError));
  }
  if (meaning.hides_ops()) own.inflow = std::hypot(own.inflow, kHiddenRoundings * rounding_);
  const bool jumps = meaning.has(kDiscontinuous) || !is_floating(trace.layout(*activation.value).dtype);
  own.follows_choice |= jumps && rounding_ > kLowPrecision;
  own.noise = std::hypot(own.inflow, rounding_);
  return own;
}

// In low precision, a module's wrong output may sink into the noise of the residual stream. It has still been added.
bool AnchorFlow::is_added_to_stream(ActivationId id) const {
  const Activations& candidate = anchors_.candidate();
  if (rounding_ < kLowPrecision || !candidate.trace().meaning(*candidate[id].op).is_sum()) return false;
  const auto is_outgrown = [&](ActivationId parent) {
    return agrees(parent) && states_[parent].wrong_output == kNone &&
           anchors_[id].error > kVisibleInSum * std::max(anchors_[parent].error, rounding_);
  };
  return std::ranges::any_of(candidate[id].parents, is_outgrown);
}

std::set<std::uint32_t> AnchorFlow::wrong_tokens(ActivationId id) const {
  std::set<std::uint32_t> tokens;
  for (const TokenError& one : anchors_.token_errors(id)) {
    if (one.error > allowed(id)) tokens.insert(one.token);
  }
  return tokens;
}

// Only the first rows of a large tensor are kept, and their agreement says nothing of the others.
bool AnchorFlow::has_seen(ActivationId id, const std::set<std::uint32_t>& tokens) const {
  return tokens.empty() || anchors_[id].tokens == 0 ||
         std::ranges::any_of(anchors_.token_errors(id),
                             [&](const TokenError& one) { return tokens.contains(one.token); });
}

std::vector<ActivationId> AnchorFlow::unsettled_ancestors(ActivationId id) const {
  const std::set<std::uint32_t> tokens = wrong_tokens(id);
  std::set<ActivationId> found{id};
  for (std::vector pending{id}; !pending.empty();) {
    const ActivationId next = pending.back();
    pending.pop_back();
    for (const ActivationId parent : anchors_.candidate()[next].parents) {
      const bool is_cached = anchors_.candidate()[parent].batch != anchors_.candidate()[id].batch;
      const bool is_settled = agrees(parent) && !states_[parent].is_unjudged && (is_cached || has_seen(parent, tokens));
      if (!is_settled && found.insert(parent).second) pending.push_back(parent);
    }
  }
  return {found.begin(), found.end()};
}

OpStretch AnchorFlow::stretch_before(ActivationId shown) const {
  const Activations& candidate = anchors_.candidate();
  std::vector<ActivationId> wrong = unsettled_ancestors(shown);
  // Code whose result is off to no effect in another layer, as rotated keys may be, is no likely cause in this one.
  std::set<std::pair<StackId, OpTypeId>> harmless;
  const auto code_of = [&](ActivationId id) { return std::pair(candidate[id].op->stack, candidate[id].op->type); };
  std::erase_if(wrong, [&](ActivationId id) { return !is_beyond(id); });
  for (ActivationId id = 0; id < wrong.front(); ++id) {
    if (is_beyond(id)) harmless.insert(code_of(id));
  }
  const auto first = std::ranges::find_if(wrong, [&](ActivationId id) { return !harmless.contains(code_of(id)); });
  return stretch_ending_with(first != wrong.end() ? *first : wrong.front());
}

OpStretch AnchorFlow::stretch_ending_with(ActivationId last) const {
  const Activations& candidate = anchors_.candidate();
  OpStretch stretch{last};
  stretch.inner = unsettled_ancestors(stretch.last);
  std::set<ActivationId> agreeing;
  for (const ActivationId id : stretch.inner)
    std::ranges::copy_if(candidate[id].parents, std::inserter(agreeing, agreeing.end()),
                         [&](auto parent) { return !std::ranges::binary_search(stretch.inner, parent); });
  stretch.agreeing.assign(agreeing.begin(), agreeing.end());
  return stretch;
}

std::optional<ActivationId> AnchorFlow::worst_end() const {
  std::optional<ActivationId> worst;
  const auto excess = [&](ActivationId id) { return std::pair(is_beyond(id), anchors_[id].error); };
  for (ActivationId id = 0; id < states_.size(); ++id) {
    if (anchors_[id].is_end && (!worst || excess(id) > excess(*worst))) worst = id;
  }
  return worst;
}

std::vector<ModuleError> AnchorFlow::module_errors() const {
  const Activations& candidate = anchors_.candidate();
  const auto path = [](const Trace& trace, const Activation& activation) {
    const ModuleId module = activation.returned_by != 0 ? activation.returned_by : activation.op->module;
    return std::string(trace.text(trace.modules[module].path));
  };
  const auto tokens = stretch_ ? wrong_tokens(stretch_->last) : std::set<std::uint32_t>();
  const bool has_modules =
      std::ranges::count(candidate.all(), ModuleId{0}, &Activation::returned_by) + 1 < std::ssize(candidate.all());
  std::vector<ModuleError> rows;
  std::unordered_map<std::uint32_t, std::size_t> by_site;
  for (ActivationId id = 0; id < states_.size(); ++id) {
    const Activation& ours = candidate[id];
    const Anchor& anchor = anchors_[id];
    const bool is_of_theirs = !has_modules && anchor.partner != nullptr && anchor.partner->returned_by != 0;
    if ((ours.returned_by == 0 && !is_of_theirs) || anchor.partner == nullptr ||
        (!anchor.is_certain && is_beyond(id) && !stretch_))
      continue;
    if (stretch_ && (ours.batch != candidate[stretch_->last].batch || !has_seen(id, tokens))) continue;
    const auto [entry, is_new] = by_site.try_emplace(has_modules ? ours.site : anchor.partner->site, rows.size());
    if (is_new) rows.emplace_back();
    if (!is_new && anchor.error <= rows[entry->second].error) continue;
    const std::string theirs = path(anchors_.reference().trace(), *anchor.partner);
    rows[entry->second] = {is_of_theirs ? theirs : path(candidate.trace(), ours), theirs, ours.op->id, anchor.error,
                           allowed(id)};
  }
  return rows;
}

}  // namespace opscope
