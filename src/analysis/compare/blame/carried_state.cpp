#include "analysis/compare/blame/carried_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/optimizers.h"

namespace opscope {
namespace {

// What the first op that reads or writes each named tensor finds in it.
struct FirstRead {
  const Value* value = nullptr;
  const OpInstance* reader = nullptr;
};

std::map<std::size_t, FirstRead> first_reads(const RunIndex& run, const StepIndex& step, bool has_begun) {
  std::map<std::size_t, FirstRead> found;
  std::vector<const Value*> inputs;
  for (const OpInstance& instance : run.instances_of(step)) {
    has_begun |= instance.op->module != 0 || instance.op->created_node != 0 || instance.in_optimizer;
    if (!has_begun) continue;
    run.inputs(instance, inputs);
    for (const Value* input : inputs) {
      if (const auto named = run.named().whole(*input)) found.try_emplace(*named, FirstRead{input, &instance});
    }
  }
  return found;
}

bool is_count(const Digest& digest) { return digest.count == 1 && digest.mean == std::round(digest.mean); }

class StateCheck {
 public:
  StateCheck(const StepPair& step, bool loads)
      : step_(step),
        theirs_(first_reads(step.reference, step.theirs, !loads)),
        ours_(first_reads(step.candidate, step.ours, !loads)) {}

  std::vector<Suspect> run() && {
    // If the parameters have drifted apart before, so has all else.
    std::int64_t balance = 0;
    for (const auto& [named, read] : ours_) {
      const auto difference = role_of(named) == Role::kParameter ? difference_of(named) : std::nullopt;
      if (difference && read.reader->op->module != 0) balance += difference->error > 0 ? 1 : -1;
    }
    allowed_ = balance <= 0 ? kKernelFloor : kFarApart;
    for (const auto& [named, read] : ours_) {
      // One that the model reads shows in the forward pass.
      if (role_of(named) != Role::kParameter ||
          (read.reader->op->module == 0 && !read.reader->in_optimizer && read.reader->op->created_node == 0))
        check(named, read);
    }
    std::vector<Suspect> found;
    found.reserve(suspects_.size());
    for (auto& [cause, suspect] : suspects_) found.push_back(std::move(suspect));
    return found;
  }

 private:
  Role role_of(std::size_t named) const { return step_.candidate.named_tensors()[named].role; }

  std::optional<Difference> difference_of(std::size_t named) const {
    const FirstRead* const theirs = step_.named.partner_in(theirs_, named);
    if (theirs == nullptr) return std::nullopt;
    return measure_difference(step_.reference.trace(), *theirs->value, step_.candidate.trace(), *ours_.at(named).value,
                              1);
  }

  void check(std::size_t named, const FirstRead& ours) {
    const NamedTensor& tensor = step_.candidate.named_tensors()[named];
    const auto difference = difference_of(named);
    if (!difference) return;
    const FirstRead& theirs = *step_.named.partner_in(theirs_, named);
    const Digest a = step_.reference.trace().digest(*theirs.value).value_or(Digest{});
    const Digest b = step_.candidate.trace().digest(*ours.value).value_or(Digest{});
    const bool counts = is_count(a) && is_count(b);
    const double allowed = counts ? 0 : std::max(allowed_, allowed_error(0, difference->rounding, ErrorClass::kStable));
    // A moment that is all rounding has nothing in common with another, but neither is zero.
    const bool may_be_rounding =
        allowed_ == kFarApart && !counts && tensor.is_vector && difference->shift < kOtherScale;
    if (difference->error <= allowed || may_be_rounding) return;
    const auto cause = tensor.role == Role::kParameter ? DivergenceCause::kParameter
                       : tensor.role == Role::kBuffer  ? DivergenceCause::kBuffer
                       : counts                        ? DivergenceCause::kStepCount
                                                       : DivergenceCause::kOptimizerState;
    const auto [entry, is_new] = suspects_.try_emplace(cause);
    Suspect& suspect = entry->second;
    if (is_new) {
      suspect = {cause, *ours.reader, *theirs.reader, difference->error, allowed, theirs.value, ours.value};
      suspect.name = tensor.name;
      suspect.is_confirmed = suspect.is_setting = true;
      const auto text = [&](const Digest& digest) {
        return fmt::format("{:.4g}", counts ? digest.mean : static_cast<double>(digest.l2()));
      };
      suspect.contrasts.push_back({counts ? tensor.name : "norm of " + tensor.name, text(a), text(b)});
    }
    suspect.add_consequence({subject_of(tensor, Subject::kTensor), step_.ours.number, difference->error});
  }

  const StepPair& step_;
  const std::map<std::size_t, FirstRead> theirs_;
  const std::map<std::size_t, FirstRead> ours_;
  double allowed_ = 0;
  std::map<DivergenceCause, Suspect> suspects_;
};

std::optional<Suspect> differing_loss_scale(const StepPair& step) {
  const auto theirs = step.theirs.scaler_scale;
  const auto ours = step.ours.scaler_scale;
  if (!theirs || !ours || theirs == ours || step.ours.losses.empty()) return std::nullopt;
  const OpInstance* const scaling =
      step.candidate.producer(*step.candidate.trace().find_value(step.ours.losses.front()->value));
  if (scaling == nullptr) return std::nullopt;
  return Suspect{.cause = DivergenceCause::kOtherLossScale,
                 .instance = *scaling,
                 .contrasts = {{"loss scale", fmt::format("{:g}", *theirs), fmt::format("{:g}", *ours)}},
                 .is_setting = true,
                 .is_confirmed = true};
}

}  // namespace

std::vector<Suspect> unrestored_state(const StepPair& step, bool loads) {
  std::vector<Suspect> suspects = StateCheck(step, loads).run();
  if (auto scale = differing_loss_scale(step)) suspects.push_back(*std::move(scale));
  return suspects;
}

std::optional<Suspect> differing_setting(const StepPair& step) {
  const Trace& their_trace = step.reference.trace();
  const Trace& trace = step.candidate.trace();
  std::set<std::tuple<OptimizerId, std::uint32_t, OptimizerId, std::uint32_t>> seen;
  for (const auto& [named, ours] : step.ours.states) {
    const NamedPair* const pair = step.named.of_candidate(named);
    const auto other = pair != nullptr ? step.theirs.states.find(pair->reference.front()) : step.theirs.states.end();
    const auto update = step.ours.updates.find(named);
    if (other == step.theirs.states.end() || update == step.ours.updates.end() || update->second.after == nullptr)
      continue;
    const ParameterState& theirs = *other->second;
    // A setting that leaves the same bits has no effect, as a decay has none on zeros.
    const Value* const their_result = their_trace.find_value(theirs.parameter);
    const auto difference = measure_difference(their_trace, *their_result, trace, *update->second.after, 1);
    const OpInstance* const writer = step.candidate.producer(*update->second.after);
    if ((difference && difference->is_identical) || writer == nullptr) continue;
    if (!seen.emplace(theirs.optimizer, theirs.group, ours->optimizer, ours->group).second) continue;
    auto [contrasts, is_plain] = contrast_settings(their_trace, theirs, trace, *ours);
    if (contrasts.empty()) continue;
    Suspect suspect{.cause = DivergenceCause::kOptimizerSetting,
                    .instance = *writer,
                    .contrasts = std::move(contrasts),
                    .is_setting = true,
                    .is_confirmed = is_plain};
    if (difference && pair->has_order)
      suspect.add_consequence(
          {subject_of(step.candidate.named_tensors()[named], Subject::kTensor), step.ours.number, difference->error});
    return suspect;
  }
  return std::nullopt;
}

}  // namespace opscope
