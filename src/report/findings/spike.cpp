// The sentences for a leap of the loss or the gradient norm.
#include <fmt/core.h>

#include <algorithm>

#include "base/selection.h"
#include "report/findings/broken_law.h"
#include "report/op_text.h"

namespace opscope::words {
namespace {

struct SpikeCause {
  std::string_view cause;
  std::string_view origin;  // for the headline
  std::string explanation;
  std::string remedy;
};

SpikeCause cause_of_spike(const OpSummary& op, const BrokenLaw& law, const Spike& spike) {
  const std::string sizes = fmt::format("reached {:.3g} in step {}, against at most {:.3g} in the few steps before",
                                        law.seen, op.step, law.usual);
  const std::string_view name = short_op_name(op.forward_op.empty() ? op.name : op.forward_op);
  const std::string tensor = law.tensors.empty() ? "" : type_text(law.tensors.front());
  const bool divides = law.tensors.size() > 1;
  const std::string inputs =
      divides ? fmt::format("It divided by a {}: {}.", type_text(law.tensors[1]), statistics_text(law.tensors[1]))
              : "None of its inputs was that much larger than usual.";
  switch (law.breach) {
    case Breach::kSpikeFromBatch:
      return {"batch", "the batch", fmt::format("A {} of the batch {}.", tensor, sizes),
              "Look at that step's samples. Remove or clamp the outliers, or mend what wrote them."};
    case Breach::kSpikeFromForward:
      return {"forward", "a forward op", fmt::format("The result of {} {}. {}", name, sizes, inputs),
              divides ? "Keep the divisor away from 0, with a floor that suits the data."
                      : "Check this op's arguments in that step, and bound its input or its result."};
    case Breach::kSpikeFromBackward:
      return {
          "backward", "a backward op", fmt::format("The gradient through {} {}. {}", name, sizes, inputs),
          "Keep this op's input away from where its derivative is steep, as with an epsilon, or clip the gradients."};
    case Breach::kSpikeFromUpdate:
      return {"update", "an update", fmt::format("The update's norm {}, at about the same learning rate.", sizes),
              "If the optimizer's state was reset, warm up again. Otherwise lower the rate, or Adam's second beta, or "
              "raise its epsilon."};
    case Breach::kSpikeFromRate:
      return {"learning_rate", "the learning rate",
              fmt::format("The rate went from {:.3g} to {:.3g} in step {}{}.", law.usual, law.seen, op.step,
                          op.stack.empty() ? ", just before" : ", and the update grew with it"),
              "Check the schedule at that step."};
    case Breach::kSpikeFromOverwrite:
      return {
          "overwrite", "a write to the weights",
          fmt::format("This line changed the weights in step {}, which it had not done in the steps before.", op.step),
          "Check what is loaded, reset or pruned here."};
    case Breach::kSpikeFromWeights:
      return {"weights", "the weights",
              fmt::format("On these weights it is {:.3g} for the batch before too, so an earlier update has done it.",
                          law.seen),
              "Check the learning rate and the optimizer in the steps just before. `opscope show --summary` of the "
              "watched job lists its rates."};
    case Breach::kSpikeFromOtherRank:
      return {"other_rank", "another rank", fmt::format("What this collective brought {}.", sizes),
              "Diagnose the recordings of all ranks together."};
    case Breach::kSpikeUnrecorded:
      if (spike.is_kept)
        return {"not_recorded", "", "The job was only watched, so no op was seen.", "Replay the step."};
      return {"not_recorded", "", "The ops of that step, or of the steps before it, are not in the recording.",
              fmt::format("Record again with --steps {}:{}, all ops, and room for them.",
                          spike.step - std::min<std::uint64_t>(spike.step, 10), spike.step + 1)};
    default:
      return {"unknown", "",
              std::string("No input, activation or update stands out from the steps before; this line is the first to "
                          "be high.") +
                  (spike.has_recovered ? " The next step was as usual, as after a batch with wrong labels." : ""),
              spike.has_recovered ? "Look at that step's samples and labels."
                                  : "Check whether the data changed at that step, and try a lower learning rate."};
  }
}

}  // namespace

LawText text_of_spike(const OpSummary& op, const BrokenLaw& law, const Spike& spike) {
  SpikeCause cause = cause_of_spike(op, law, spike);
  const std::string rank = spike.is_of_one_rank ? fmt::format(" on rank {} alone", op.rank) : "";
  const std::string origin = cause.origin.empty() ? rank : fmt::format(", begun by {}{}", cause.origin, rank);
  if (spike.is_of_one_rank) cause.explanation += fmt::format(" It began on rank {} alone.", op.rank);
  return {"spike", cause.cause,
          fmt::format("The {} leapt from {:.3g} to {:.3g} in step {}{}", spike.is_loss ? "loss" : "gradient norm",
                      spike.usual, spike.value, spike.step, origin),
          std::move(cause.explanation), std::move(cause.remedy)};
}

}  // namespace opscope::words
