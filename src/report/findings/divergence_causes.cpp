#include <fmt/format.h>

#include "analysis/compare/expect/tolerances.h"
#include "report/findings/divergence.h"
#include "report/findings/kinds.h"
#include "report/vitals_report.h"

namespace opscope::words {
namespace {

// The name is the kind in JSON, and docs/compare.md lists them.
std::pair<std::string_view, std::string> name_and_explanation(const OpSummary& op, const Divergence& divergence) {
  using enum DivergenceCause;
  const std::string_view side = divergence.is_in_reference ? "reference" : "candidate";
  const std::string arguments = "The runs do the same here to inputs that agree, but with different arguments.";
  const auto gradients = [](std::string_view guess) {
    return fmt::format(
        "Backward first gives another gradient here. {}, or the loss weighs the samples otherwise, as a mean of means "
        "over unequal numbers of tokens does.",
        guess);
  };
  const auto scaled = [&](std::string_view guess) {
    return fmt::format("The gradients are {:.3g} times the reference's. {}", divergence.number, guess);
  };
  const auto replicas = [&](std::string_view how) {
    return fmt::format("The replicas on ranks {} and {} drift apart: {}", divergence.usual_rank, op.rank, how);
  };
  switch (divergence.cause) {
    case kArgument: return {"argument", arguments};
    case kOptimizerArgument:
      return {"argument",
              arguments + " An optimizer derives them from its learning rate and schedule, decay, betas and eps."};
    case kComputation:
      return {"computation", "The inputs agree and the results do not. The runs use different ops here."};
    case kOneOfKernels:
      return {"computation",
              "One of the kernels below is at fault. This is the last of them; the results of those before it have no "
              "counterpart in the reference."};
    case kLayout:
      return {"layout", "The runs take different views of a tensor that agrees: other elements, or in another order."};
    case kKernel:
      return {"kernel",
              "The same op gives another result for inputs that agree: its kernel differs, or is not deterministic."};
    case kData: return {"data", "The runs were given different data. Seed the data loader, and compare again."};
    case kWeights:
      return {"weights", "The runs start from different weights. Use one seed or one checkpoint, and compare again."};
    case kRandom:
      return {
          "random",
          "The runs drew different random numbers: their seeds differ, or one has drawn more, or in another dtype."};
    case kAmplified:
      return {"precision",
              "Its inputs differ only by rounding, but this op magnifies that. Compute it and its inputs in float32."};
    case kAccumulation:
      return {"accumulation",
              "Each addition rounds correctly, but the running sum has outgrown its terms. Accumulate in float32."};
    case kUnderflow:
      return {"underflow", "Small values round to zero here. Scale the loss (GradScaler), or use bfloat16."};
    case kNonFinite:
      return {"nonfinite", "Only one of the runs has a NaN or Inf here. `opscope diagnose` tells its story."};
    case kScaleLeftIn:
      return {"loss_scale", "This op was given gradients that still carry the loss scale. Unscale them first."};
    case kGradientCut:
      return {"gradient_flow",
              "Gradients flow through this tensor in one run only: look for detach, no_grad or requires_grad."};
    case kGradientKept:
      return {"gradient", "The candidate adds this gradient to one that is left from before. Is zero_grad() missing?"};
    case kUpdate:
      return {"update",
              "Backward gives gradients that agree, and the updates do not. Look at the optimizer, and at clipping."};
    case kNotUpdated:
      return {"update",
              "Only one run has updated a parameter that this op reads. Is it missing from the other's optimizer?"};
    case kUpdateLost:
      return {"update_lost", "Most of the update is lost in rounding the parameters. Keep them in float32."};
    case kBits: return {"bits", "This is the first tensor whose bits differ."};

    case kSomewhereInStretch:
      return {"computation",
              "The fault is in this op or in one of the next few, which are listed below, or in something else that "
              "they read, such as a mask or a cache. The runs have no tensor in common between these ops."};
    case kInCompiledCode:
      return {"computation",
              "The fault is within this compiled region, which is recorded as one op. To find its line, record with "
              "--eager. If the runs then agree, the compiler is at fault."};
    case kBatchStatistics:
      return {"computation", "This op takes statistics over its batch, and the runs have other samples in that batch."};
    case kRowsNotKept:
      return {
          "computation",
          "The fault is in this op or before it. The recordings have row sketches of only the first tokens within the "
          "model, and those agree. To place the fault, compare a batch of fewer sequences, with the one that differs."};
    case kOmittedOps:
      return {"computation",
              "The runs agree on this op's result. The reference then changes it further, and the candidate goes on "
              "with it as it is."};
    case kOtherInputs:
      return {"computation",
              "The runs use the same ops here, and the activations that go in agree. So something else that goes in "
              "differs: a mask, the positions, a cache, a carried state or the order of the inputs."};
    case kOtherIndices:
      return {"computation",
              "The same tokens get other values here. Check the positions or token types that the model is given."};
    case kOtherWeight:
      return {
          "weights",
          fmt::format("No weight of the reference has the values of {}. It was not loaded, or was converted wrongly.",
                      divergence.name)};
    case kWeightOrder:
      return {"weights", fmt::format("The input agrees, and {} has the reference's numbers in another order. It was "
                                     "converted wrongly: transposed, permuted or taken from another place.",
                                     divergence.name)};
    case kFusedOrder:
      return {"weights",
              fmt::format(
                  "The parts of a fused weight play one another's roles. {} was converted wrongly: check their order.",
                  divergence.name)};
    case kQuantized:
      return {"quantization",
              fmt::format("Quantization adds {}. Check its scale, give it more bits, or leave it out.",
                          divergence.number == 0
                              ? "the most error in this layer"
                              : fmt::format("{:.2g} times as much error in this layer as in the typical one",
                                            divergence.number))};
    case kCompiledRandom:
      return {"random",
              "Compiled code draws other random numbers than eager code. Turn dropout off, or set "
              "torch._inductor.config.fallback_random = True, and compare again."};

    case kOptimizerSetting: {
      const auto& [what, reference, candidate] = divergence.contrasts.at(0);
      return {"argument", fmt::format("The optimizer's {} is {} against the reference's {}.",
                                      what == "lr" ? "learning rate" : what, candidate, reference)};
    }
    case kOptimizerState:
      return {"state", fmt::format("The optimizer starts this step from other moments: {} is not the reference's.",
                                   divergence.name)};
    case kStepCount: return {"state", "The optimizer starts this step from another step count."};
    case kBuffer:
      return {"state", fmt::format("The step starts from other buffers: {} is not the reference's.", divergence.name)};
    case kParameter: return {"state", fmt::format("The step starts from other values of {}.", divergence.name)};
    case kCarriedTensor:
      return {"state", "This op reads a tensor that earlier steps have left, and the resumed run has not restored it."};
    case kOtherLossScale:
      return {"state", "The step starts from another loss scale, so the runs will skip other updates."};

    case kUnexplained:
      return {"unexplained",
              fmt::format("The difference in {} is more than rounding explains, though no op could be shown to be at "
                          "fault. This is the first op whose result is as far off. Look at what it reads: the fault "
                          "may lie in an extension, NumPy, another rank or a choice such as argmax.",
                          subject_text(divergence.consequences.at(0).subject))};
    case kNotRecorded:
      return {"not_recorded", fmt::format("The losses part in this step, whose ops are not in the recordings. To find "
                                          "the line, record both runs with {}.",
                                          steps_up_to(op.step))};
    case kOtherResult:
      return {"result", fmt::format("The two functions return other values as {}, though no op could be shown to be at "
                                    "fault. They may compute it in other ways, or pick or arrange it differently.",
                                    divergence.name)};
    case kLoneNonFinite:
      return {"nonfinite",
              fmt::format("Only the {} has a harmful NaN or Inf in step {}. {} `opscope diagnose` tells its story.",
                          side, divergence.own_finding->as<HarmfulNonFinite>().damage_step,
                          wording_of(*divergence.own_finding).explanation)};
    case kLoneCrash: {
      const auto& crash = divergence.own_finding->as<Crash>();
      return {"crash", fmt::format("Only the {} {}", side, crash_text(crash.cause, crash.end))};
    }

    case kInitialWeights:
      return {"weights",
              "The runs start from different weights. Load the same ones, or seed every rank alike before the model is "
              "divided."};
    case kBatchResults:
      return {"computation",
              "From here on, the results for the whole batch differ from the reference's. An all-reduce after this op "
              "may be missing, or the parts of the batch do not add up to the reference's, or it draws random numbers "
              "or takes batch statistics."};
    case kGradientsCleared:
      return {"gradient",
              "The gradients were cleared between micro-batches, so the update uses only the last. Call zero_grad() "
              "once for each update."};
    case kGradientsChanged:
      return {"gradient",
              "This op changes the gradients between micro-batches. Clip or scale them once, after the last."};
    case kCustomBackward:
      return {"gradient",
              "The gradients agree until this custom backward, and differ after it. Check it with "
              "torch.autograd.gradcheck."};
    case kModelOrLoss:
      return {"gradient",
              "The gradients differ from the start of backward on. The forward passes have no output in common, so the "
              "fault may be anywhere in the model or in the loss."};
    case kLossWeights:
      return {"gradient",
              "The gradients differ from the start of backward on. The runs compute different losses, or count other "
              "targets in them, or weigh them otherwise, as a mean of means over unequal numbers of tokens does."};
    case kGradients: return {"gradient", gradients("This module or one after it may differ")};
    case kGradientsOfRanks: return {"gradient", gradients("A reduction in backward may be missing")};
    case kNonFiniteGradients:
      return {"nonfinite",
              "Only the candidate's gradients have a NaN or Inf. `opscope diagnose` says where it was born."};
    case kUnreduced:
      return {"unreduced",
              "The ranks update this module with different gradients: an all-reduce is missing or bypassed, or a rank "
              "changes them after it."};
    case kAllGradientsScaled:
      return {"gradient_scale", scaled("A sum over ranks or micro-batches may stand for a mean, or the other way "
                                       "round, or the loss is divided by another count.")};
    case kSomeGradientsScaled:
      return {"gradient_scale",
              scaled("That holds for only some, so look for a factor or a reduction near this module.")};
    case kFirstUpdate:
      return {
          "update",
          "The gradients agree and the updates do not, as when the learning rate is scaled by the number of ranks."};
    case kReplicaGradients:
      return {"unreduced", replicas("they update with different gradients. An all-reduce is missing or bypassed, or a "
                                    "rank changes them after it, as by clipping.")};
    case kReplicaParameters:
      return {"replicas", replicas("the same gradients leave them with different parameters, as with another learning "
                                   "rate or a write on one rank.")};

    case kNonFiniteInReference: return {"nonfinite", "The reference has NaN or Inf here, and the candidate has none."};
    case kNonFiniteInCandidate:
      return {"nonfinite", "The candidate has NaN or Inf here, where the reference is finite."};
    case kFloat16Overflow:
      return {"overflow", "The candidate has Inf here, where the reference is finite: float16 ends at 65504."};
    case kFloat16Underflow:
      return {"underflow", fmt::format("The values are too small for float16: the largest is {:.3g} in the reference.",
                                       divergence.number)};
    case kRandomDraws:
      return {"random", "The op draws random numbers, and the runs drew different ones: check their seeds."};
    case kInput:
      return {"input", "An input already differs, and no op in the dump made it so: check the data and the weights."};
    case kStatistics: break;
  }
  return {"values",
          "This is the first output whose statistics differ by more than rounding explains. The cause is this op, its "
          "data or weights, or an earlier change that statistics do not show."};
}

std::string_view omission_text(Omission omission) {
  switch (omission) {
    case Omission::kMoments: return "the optimizer's state, with its moments";
    case Omission::kStepCount: return "the optimizer's step count";
    case Omission::kLearningRate: return "the learning rate or its scheduler";
    case Omission::kLossScale: return "the loss scale, which is in the scaler's state_dict()";
    case Omission::kBuffers: return "the model's buffers";
    case Omission::kRandomState: return "the random state";
    case Omission::kData: return "its place in the data";
    case Omission::kWeights:
      return "all its weights: look for a copy that is not loaded, such as an average, or for a checkpoint in "
             "lower precision";
    case Omission::kNone: break;
  }
  return "";
}

}  // namespace

Wording wording(const OpSummary& op, const Divergence& divergence) {
  auto [name, explanation] = name_and_explanation(op, divergence);
  if (divergence.excuse == DivergenceExcuse::kFewUpdates)
    explanation = "Few of this step's updates differ, as happens where a gradient is all rounding error.";
  if (divergence.excuse == DivergenceExcuse::kCancellation)
    explanation = "The difference is no larger than the rounding of the terms that sum to this gradient.";
  if (divergence.omission == Omission::kData) explanation = "The runs read different data here.";
  if (divergence.omission == Omission::kWeights && divergence.name.empty())
    explanation = "The step starts from other weights.";
  if (divergence.omission == Omission::kRandomState) explanation = "The runs drew different random numbers.";
  if (divergence.omission != Omission::kNone)
    explanation += fmt::format(" The resumed run has not correctly restored {}.", omission_text(divergence.omission));
  return {.kind = name, .explanation = std::move(explanation)};
}

}  // namespace opscope::words
