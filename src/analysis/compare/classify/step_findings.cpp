#include "analysis/compare/classify/step_findings.h"

#include <algorithm>

#include "analysis/compare/measure/optimizers.h"

namespace opscope {
namespace {

using enum DivergenceCause;

// Both have found one fault. Paired ops tell what they do otherwise, and anchors what a rewrite or a weight does.
bool says_more(const Suspect& stretch, const Suspect& op, const StepSuspects& suspects) {
  if (op.instance.op->phase == Phase::kBackward || op.instance.op->phase == Phase::kOptimizer)
    return op.instance.op->step == stretch.instance.op->step;
  switch (stretch.cause) {
    case kQuantized:
    case kCompiledRandom: return true;
    case kWeights:
    case kData: return suspects.is_resumed_here;
    case kOtherWeight:
    case kWeightOrder:
    case kFusedOrder: return true;
    case kOmittedOps: return op.cause == kComputation;
    default: return op.cause == kComputation && suspects.first_op_agrees;
  }
}

}  // namespace

std::vector<Suspect> root_cause_first(StepSuspects suspects) {
  std::vector<Suspect> found = std::move(suspects.of_ops);
  if (!found.empty()) {
    const std::uint64_t step = found.front().instance.op->step;
    const auto is_consequence = [&](const Suspect& one) { return !one.is_setting || one.instance.op->step != step; };
    found.erase(std::remove_if(found.begin() + 1, found.end(), is_consequence), found.end());
  }
  if (auto& stretch = suspects.of_stretch) {
    if (stretch->cause == kOtherWeight && suspects.most_weights_differ) stretch->cause = kWeights;
    if (found.empty() || says_more(*stretch, found.front(), suspects)) {
      if (!found.empty() && (!found.front().is_setting || found.front().instance.op->phase == Phase::kForward))
        found.erase(found.begin());
      found.insert(found.begin(), *std::move(stretch));
    } else if (found.front().instance.op->phase == Phase::kForward) {
      found.front().token = stretch->token;
    }
  }
  // An optimizer's ops have only what it derives from its settings and its state.
  const auto is_derived = [](const Suspect& one) {
    return one.instance.in_optimizer && (one.cause == kArgument || one.cause == kUpdate);
  };
  std::vector<Suspect> carried = std::move(suspects.of_state);
  if (auto& setting = suspects.of_setting; setting && (setting->is_confirmed || std::ranges::any_of(found, is_derived)))
    carried.insert(carried.begin(), *std::move(setting));
  if (std::ranges::any_of(carried, [](const Suspect& one) { return one.instance.in_optimizer; }))
    std::erase_if(found, is_derived);
  for (Suspect& one : carried) {
    const bool is_of_update = one.instance.in_optimizer;
    const auto later = std::ranges::find_if(found, [&](const Suspect& other) {
      return !is_of_update && other.cause != kData && other.instance.op->id >= one.instance.op->id;
    });
    // What follows from a buffer is no finding of its own.
    const bool explains = one.cause == kBuffer && later != found.end() && !later->is_setting && later->cause != kRandom;
    found.insert(explains ? found.erase(later) : later, std::move(one));
  }
  return found;
}

Omission omission_of(const Divergence& divergence) {
  switch (divergence.cause) {
    case kOptimizerState: return Omission::kMoments;
    case kStepCount: return Omission::kStepCount;
    case kOptimizerSetting:
      return divergence.contrasts.front().what == kLearningRate ? Omission::kLearningRate : Omission::kNone;
    case kOtherLossScale: return Omission::kLossScale;
    case kBuffer: return Omission::kBuffers;
    case kRandom: return Omission::kRandomState;
    case kData: return Omission::kData;
    case kParameter:
    case kOtherWeight:
    case kWeights: return Omission::kWeights;
    default: return Omission::kNone;
  }
}

}  // namespace opscope
