// The sentences for each way in which a law of training is broken.
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "base/selection.h"
#include "report/findings/broken_law.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::words {
namespace {

using enum Breach;
using fmt::format;

// "12 of 40 updates", "all 40 updates"
std::string share_of(const BrokenLaw& law, std::string_view noun) {
  return law.count == law.total && law.count > 1 ? "all " + counted(law.total, noun)
                                                 : format("{} of {}", with_commas(law.count), counted(law.total, noun));
}

std::string parameters_of(const BrokenLaw& law) { return counted(law.parameters.size(), "parameter"); }

std::string tensor_of(const BrokenLaw& law, std::size_t index = 0) {
  return index < law.tensors.size() ? type_text(law.tensors[index]) : "";
}

LawText text_of_gradients(const BrokenLaw& law) {
  const std::string passes = share_of(law, "backward pass");
  const std::string updates = share_of(law, "update");
  const std::string order = "Keep the order zero_grad(), backward(), step().";
  switch (law.breach) {
    case kNoStep:
      return {
          "no_update", "no_step", "No parameter was ever updated",
          format("Backward ran {} times, and no optimizer stepped. The parameters kept their first values.", law.count),
          "Call optimizer.step() after backward. If it stands under a condition, check that this is ever true."};
    case kUpdateNotStored:
      return {"no_update", "not_stored", "The update does not reach the parameters",
              format("This line computes new weights into a new tensor. The parameters kept their values through {}.",
                     passes),
              "Update in place, as in p -= rate * p.grad under torch.no_grad()."};
    case kNotWritten:
      return {"no_update", "not_stored", "The optimizer's step does not write the parameters",
              format("They had gradients in {}, and no op wrote to them.", updates),
              "Update them in place, as with p.add_ in place of p.add."};
    case kNoBackward:
      return {"no_update", "no_backward", "The optimizer steps without gradients",
              format("Backward never ran, so {} changed nothing.", updates), "Call loss.backward() before this line."};
    case kClearedBeforeStep:
      return {"lost_gradient", "cleared_before_step", "The gradients are cleared before the update uses them",
              format("Backward made gradients, and {} found none, or only zeros.", updates), order};
    case kStepBeforeBackward:
      return {
          "lost_gradient", "step_before_backward", "The optimizer steps before backward has run",
          format("The gradients were made after the update and cleared before the next, so {} found none.", updates),
          order};
    case kClearedBetweenPasses:
      return {"lost_gradient", "cleared_between_passes", "Gradients are cleared while they accumulate",
              format("The gradients of {} were cleared before any update had used them.", passes),
              "Call zero_grad() once for each update, right after step(). If each batch is to have its own update, "
              "move step() into the loop."};
    case kNeverCleared:
      return {"stale_gradient", "not_cleared", "The gradients are not cleared after an update",
              format("In {}, backward had added to gradients that an earlier update had used. Their norm went from "
                     "{:.3g} to {:.3g}.",
                     updates, law.usual, law.seen),
              "Call zero_grad() after each step(), on whatever holds these parameters."};
    case kStillScaled:
      return {
          "still_scaled", "", "The update uses gradients that still hold the loss scale",
          format("The loss was multiplied by {:g}, and nothing divided the gradients before this update.", law.seen),
          "Call scaler.step(optimizer) and scaler.update() in place of optimizer.step()."};
    default:
      return {"stale_gradient", "other_loss", "An update also uses the gradient of another optimizer's loss",
              format("In {}, this pass added to gradients that another pass had left, for another optimizer.", updates),
              "Call zero_grad() right before this backward pass."};
  }
}

LawText text_of_clipping(const BrokenLaw& law) {
  const std::string between = "Clip once, between the last backward() and step().";
  switch (law.breach) {
    case kClipsAfterStep:
      return {"clipping", "after_step", "No update gets the clipped gradients",
              format("In {}, this line ran after an update and before the next backward pass.", share_of(law, "call")),
              between};
    case kClipsNothing:
      return {"clipping", "no_gradients", "Clipping finds no gradients",
              format("In {} no parameter that it was given had a gradient.", share_of(law, "call")),
              between + " Pass a list: a generator such as model.parameters() is empty after one use."};
    case kClipsUnused:
      return {"clipping", "unused", "No update gets the clipped gradients",
              format("This line ran {} times, and no update used the gradients that it had clipped.", law.count),
              "Clip the parameters that the optimizer holds, or clip before the gradients are copied to them."};
    case kClipsScaled:
      return {"clipping", "before_unscale", "The gradients are clipped before they are unscaled",
              format("They still hold the loss scale of {:g}, so clipping shrank them to {:.2g} of their size. That "
                     "happened in {}.",
                     law.usual, law.seen, share_of(law, "update")),
              "Call scaler.unscale_(optimizer) before this line."};
    default:
      return {"clipping", "partial_sum", "The gradients are clipped while they still accumulate",
              format("In {}, backward added to gradients that were clipped already, so early batches count less.",
                     share_of(law, "update")),
              between};
  }
}

LawText text_of_untrained(const BrokenLaw& law) {
  const std::string fact = format("They got a gradient in {}, are in no optimizer that stepped, and never changed.",
                                  counted(law.count, "backward pass"));
  const std::string orphans =
      law.total == 0 ? "" : format(" An optimizer holds {} that no model uses.", counted(law.total, "other parameter"));
  const std::string freeze = " If they are meant to stay fixed, call requires_grad_(False) on them.";
  const std::string never = parameters_of(law) + (law.parameters.size() == 1 ? " is" : " are") + " never trained";
  switch (law.breach) {
    case kReplaced:
      return {"untrained", "made_after_optimizer", never + ", being newer than the optimizer", fact + orphans,
              "Build the optimizer after the last change to the model."};
    case kMadeInForward:
      return {"untrained", "made_in_forward", "A layer is made anew in each forward pass",
              format("Its parameters were made {} times. Each got one gradient, and no optimizer held it.", law.count),
              "Make the layer in __init__, before the optimizer is built."};
    case kUnregistered:
      return {"untrained", "unregistered", never + ", being outside the model's parameters()",
              fact + " The model uses them without holding them as attributes, as in a plain list or dict.",
              "Keep layers in an nn.ModuleList or nn.ModuleDict, and tensors in an nn.ParameterList." + freeze};
    case kOtherModel:
      return {"untrained", "other_model", never + ", since the optimizer holds another model", fact + orphans,
              "Give the optimizer the parameters of the model that runs."};
    case kIdleOptimizer:
      return {"untrained", "idle_optimizer", never + ", and an optimizer never stepped", fact,
              "Call step() on each optimizer." + freeze};
    default: return {"untrained", "left_out", never, fact, "Give them to the optimizer." + freeze};
  }
}

LawText text_of_replicas(const BrokenLaw& law) {
  const std::string headline = format("The replicas of {} differ", parameters_of(law));
  const std::string fact = format("They differed after {}, in the end by up to {:.3g}% of their norm. ",
                                  share_of(law, "update"), law.seen * 100);
  switch (law.breach) {
    case kGradientsNotAveraged:
      return {"replicas_differ", "not_averaged", headline,
              fact + "They were equal before, and each rank kept its own gradient from this backward pass.",
              "Call the DDP wrapper and not the module within it, and end accumulation outside no_sync(). Without DDP, "
              "all-reduce the gradients."};
    case kUpdatedDifferently:
      return {"replicas_differ", "updated_differently", headline,
              fact +
                  "They were equal before and got equal gradients, and this line treated them differently, as with "
                  "another learning rate.",
              "Clip, schedule and step in the same way on every rank."};
    case kStartedApart:
      return {"replicas_differ", "started_apart", headline,
              fact + "They get the same gradients, and started from different values.",
              "Initialise and load the weights before DDP wraps the model, or broadcast them from one rank."};
    default:
      return {"same_data", "", "All ranks train on the same data",
              format("The {:g} ranks had the same batch in each of the {} passes that were compared, of {}. Averaging "
                     "their gradients gains nothing.",
                     law.seen, law.count, law.total),
              "Give the DataLoader a DistributedSampler, or give each rank its own seed or share of the data."};
  }
}

LawText text_of_updates(const OpSummary& op, const BrokenLaw& law) {
  const std::string updates = share_of(law, "update");
  const std::string keep_precision =
      "Keep the parameters in float32 and use autocast, or use an optimizer with master "
      "weights, stochastic rounding or Kahan summation.";
  const std::string zeros = format("The gradient was all zeros in the last {} of {}. ", with_commas(law.count),
                                   counted(law.total, "backward pass"));
  switch (law.breach) {
    case kZeroRate:
      return {"zero_rate", "always", format("The learning rate of {} is 0", parameters_of(law)),
              format("It was 0 in {}, and they never moved.", updates),
              "If a warm-up starts at 0, call scheduler.step() after each update, and check its arithmetic."};
    case kRateFellToZero:
      return {"zero_rate", "fell", format("The learning rate of {} has fallen to nothing", parameters_of(law)),
              format("It had been up to {:.3g}, was at most a millionth of that in the last {}, and ended at {:.3g}.",
                     law.usual, updates, law.seen),
              "Give the schedule the true number of updates, and step it as often as it expects: once for each update, "
              "or for each epoch."};
    case kRoundedAway: {
      const DTypeTraits& type = traits(law.tensors.front().dtype);
      return {"rounded_away", "all",
              format("The updates of {} are lost to rounding in {}", parameters_of(law), type.name),
              format("They had gradients and kept their exact values through {}. The learning rate is at most {:.3g}, "
                     "and {} numbers near the first one's values are {:.3g} apart.",
                     updates, law.usual, type.name, law.seen),
              type.bytes < 4 ? keep_precision : "Raise the learning rate, or find what makes the gradients so small."};
    }
    case kMostlyRounded:
      return {"rounded_away", "most",
              format("Most of each update of {} is lost to rounding in {}", parameters_of(law),
                     traits(law.tensors.front().dtype).name),
              format("In {} across the run, the first one was to move by about {:.2g} for each element, and moved by "
                     "{:.0f}% of that.",
                     counted(law.count, "update"), law.usual, law.seen * 100),
              keep_precision};
    case kZeroWeights:
      return {"dead_layer", "zero_weights",
              format("The gradient of {} stays 0, because of weights that start at 0", parameters_of(law)),
              zeros + "It is multiplied by weights that this line set to 0, and that have stayed there.",
              "Of two layers in a row, start at least one from random values."};
    default:
      return {"dead_layer", "zero_result", format("The gradient of {} stays 0", parameters_of(law)),
              zeros + format("The zeros begin in {}{}, whose inputs are not all 0.",
                             op.phase == Phase::kBackward ? "the backward of " : "",
                             short_op_name(op.forward_op.empty() ? op.name : op.forward_op)),
              "If an activation is dead or saturated, check the initialisation, the scale of its input and the "
              "learning rate. A step function needs a straight-through estimator."};
  }
}

LawText text_of_recomputation(const BrokenLaw& law) {
  const std::string fact = format(
      "A recomputed activation differs from the forward pass's by {:.3g}% of its norm, so the gradients are "
      "those of another network.",
      law.seen * 100);
  switch (law.breach) {
    case kDrawsAgain:
      return {"recomputation", "random_draw", "A checkpoint draws other random numbers when it is recomputed", fact,
              "Leave preserve_rng_state on. A generator of your own is not restored: draw outside the checkpoint."};
    case kRecomputedDifferently:
      return {"recomputation", "state", "A checkpoint computes other values when it is recomputed",
              fact + (law.related ? " It reads state that this line writes." : " This is the first op to differ."),
              "Pass what changes, such as a counter, a cache, a loop variable or a draw from Python or NumPy, to the "
              "checkpoint as an argument, and "
              "change it outside."};
    default:
      return {"recomputation", "state_written_twice", "A checkpoint updates its state a second time",
              format("Recomputation writes {} again, so it advances twice for each batch.", law.tensors.front().name),
              "Move the layer out of the checkpoint, or keep it from updating its buffers during recomputation."};
  }
}

LawText text_of_loss(const BrokenLaw& law) {
  const std::string logits = "Give the loss the logits, and apply this only where you need probabilities.";
  switch (law.breach) {
    case kBroadcast:
      return {"broadcast", "", "The loss pairs each sample with all the others",
              format("{} meets {}, which broadcasts {} values to {} pairs. The loss then averages them all.",
                     tensor_of(law, 0), tensor_of(law, 1), with_commas(law.count), with_commas(law.total)),
              "Give both the same shape, with squeeze(-1) or unsqueeze(-1)."};
    case kSoftmaxTwice: {
      const double floor = std::log1p((static_cast<double>(law.count) - 1) / std::numbers::e);
      return {
          "double_softmax", "softmax", "Softmax is applied twice",
          format("These probabilities are taken as logits by a second softmax, such as the one within cross-entropy. "
                 "With {} classes, that loss cannot fall below {:.3g}.",
                 law.count, floor),
          logits};
    }
    case kSigmoidTwice:
      return {"double_softmax", "sigmoid", "Sigmoid is applied twice",
              "These probabilities go to a loss that takes logits, so every prediction lies between 0.5 and 0.73.",
              logits};
    case kProbabilitiesAsLogs:
      return {"double_softmax", "no_logarithm", "nll_loss is given probabilities",
              "It expects log-probabilities. With these, the loss lies between -1 and 0, and a confident mistake has "
              "hardly "
              "any gradient.",
              "Use log_softmax here, or cross_entropy on the logits."};
    case kShiftedTwice:
      return {"label_shift", "twice", "Each label is the token after the next",
              "The labels come from the same text as the inputs, and are shifted by 2 places in all.",
              "Shift them once. A transformers model shifts them itself: give it labels=input_ids."};
    case kNotShifted:
      return {"label_shift", "none", "Each label is the token that the model has just read",
              "The attention is causal, and the labels are the inputs, not shifted, so the model learns to copy.",
              "Compare logits[:, :-1] with tokens[:, 1:]."};
    default:
      return {"label_leak", "", "Attention sees the tokens that the model has to predict",
              format("The labels are the next tokens of the input. A causal mask would hide {:.0f} of this attention's "
                     "scores, and {:.0f} of those are hidden.",
                     law.usual, law.seen),
              "Pass is_causal=True, or a mask that puts -inf on every later position before the softmax. "
              "nn.Transformer needs its mask argument, and a BERT-like model is_decoder=True."};
  }
}

LawText text_of_batches(const OpSummary& op, const BrokenLaw& law) {
  const std::string headline = "Every step trains on the same batch";
  const std::string fact =
      format("The data, such as a {}, had the same bits in each of the {} passes that were compared, of {}.",
             tensor_of(law), law.count, law.total);
  const std::string model = op.module.empty() ? "The model" : op.module;
  const std::string mode =
      format("{} was in eval mode in {} with gradients, so its dropout or batch norm did not work as in training.",
             model, share_of(law, "call"));
  switch (law.breach) {
    case kNewIterator:
      return {"same_batch", "new_iterator", headline,
              fact + " This line starts the loader again each time" +
                  (law.usual > 1 ? format(", and takes the first of its {:.0f} batches.", law.usual) : "."),
              "Make the iterator once, or loop over the loader."};
    case kRestartedLoader:
      return {"same_batch", "restarted_loader", "A loader gives the same first batches again and again",
              format("This line started it {} times, and under half of its {:.0f} batches were taken. Those that were "
                     "compared, such as a {}, had the same bits.",
                     law.count, law.usual, tensor_of(law)),
              "Make the iterator once, and again only when it has run out."};
    case kRepeatedBatch:
      return {"same_batch", "repeated", headline, fact,
              "Check that the index advances, and that the step uses the batch that it has just fetched."};
    case kDuplicatedBatches:
      return {"same_batch", "duplicated", "The loader gives each batch more than once in a row",
              "Of the first four batches, the second had the same bits as the first, and the fourth as the third.",
              "Each worker of a DataLoader runs all of an IterableDataset. Share the data out by "
              "torch.utils.data.get_worker_info()."};
    case kSameDraw:
      return {"same_batch", "same_draw", headline, fact + " This line draws the same numbers each time.",
              "Seed the generator once, before the loop."};
    case kLeftInEvaluation:
      return {"eval_mode", "not_undone", "The model goes on training in eval mode", mode,
              "Call model.train() after each validation."};
    default:
      return {"eval_mode", "never_training", "The model trains in eval mode", mode,
              "Call model.train() before training."};
  }
}

}  // namespace

LawText text_of_breach(const OpSummary& op, const BrokenLaw& law) {
  if (law.breach <= kOtherLoss) return text_of_gradients(law);
  if (law.breach <= kClipsPartialSum) return text_of_clipping(law);
  if (law.breach <= kLeftOut) return text_of_untrained(law);
  if (law.breach <= kSameData) return text_of_replicas(law);
  if (law.breach <= kMostlyRounded || law.breach >= kDeadLayer) return text_of_updates(op, law);
  if (law.breach <= kStateWrittenTwice) return text_of_recomputation(law);
  return law.breach <= kSeesLabels ? text_of_loss(law) : text_of_batches(op, law);
}

}  // namespace opscope::words
