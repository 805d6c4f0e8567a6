#include "analysis/compare/suspect.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/compare/arguments.h"

namespace opscope {
namespace {

struct Wording {
  std::string_view kind;
  std::string_view explanation;
};

constexpr Wording kWordings[] = {
    {"argument", "The runs do the same here to inputs that agree, but with different arguments."},
    {"computation", "The runs compute this tensor by different ops, from inputs that agree, and the results do not."},
    {"layout", "The runs take different views of a tensor that agrees: other elements, or in another order."},
    {"kernel",
     "The same op gives another result for the very same inputs: its kernel differs, or is not deterministic."},
    {"data", "The runs were given different data. Seed the data loader, and compare again."},
    {"weights", "The runs start from different weights. Use one seed or one checkpoint, and compare again."},
    {"random",
     "The runs drew different random numbers: their seeds differ, or one has drawn more, or in another dtype."},
    {"precision",
     "Its inputs differ only by rounding, but this op magnifies that. Compute it and its inputs in float32."},
    {"accumulation",
     "Each addition rounds correctly, but the running sum has outgrown its terms. Accumulate in float32."},
    {"underflow", "Small values round to zero here. Scale the loss (GradScaler), or use bfloat16."},
    {"nonfinite", "Only one of the runs has a NaN or Inf here. `opscope diagnose` tells its story."},
    {"loss_scale", "This op was given gradients that still carry the loss scale. Unscale them first."},
    {"gradient_flow", "Gradients flow through this tensor in one run only: look for detach, no_grad or requires_grad."},
    {"gradient_scale",
     "The gradients differ by the ratio of the runs' numbers of micro-batches. Divide each loss by that number."},
    {"gradient", "The candidate adds this gradient to one that is left from before. Is zero_grad() missing?"},
    {"update", "Backward gives gradients that agree, and the updates do not. Look at the optimizer, and at clipping."},
    {"update", "Only one run has updated a parameter that this op reads. Is it missing from the other's optimizer?"},
    {"update_lost", "Most of the update is lost in rounding the parameters. Keep them in float32."},
    {"bits", "This is the first tensor whose bits differ."},
};

std::string argument_text(const OpSummary& op, std::string_view slot) {
  const auto found = std::ranges::find(op.scalars, slot, &ScalarSummary::slot);
  if (found == op.scalars.end()) return "None";
  std::vector<std::string> items;
  items.reserve(found->items.size());
  for (const auto& item : found->items)
    items.push_back(std::visit([](const auto& value) { return fmt::to_string(value); }, item));
  return fmt::to_string(fmt::join(items, ", "));
}

}  // namespace

Divergence describe(const RunIndex& reference, const RunIndex& candidate, const Suspect& suspect) {
  const Wording& wording = kWordings[static_cast<std::size_t>(suspect.misstep)];
  Divergence divergence{.kind = std::string(wording.kind),
                        .explanation = std::string(wording.explanation),
                        .op = summarize(candidate.trace(), *suspect.work.op, suspect.work.item),
                        .error = suspect.error,
                        .expected = suspect.expected,
                        .contrasts = suspect.contrasts,
                        .consequences = suspect.consequences,
                        .consequence_count = suspect.consequence_count};
  if (suspect.misstep == Misstep::kArgument && suspect.work.in_optimizer)
    divergence.explanation += " An optimizer derives them from its learning rate and schedule, decay, betas and eps.";
  if (suspect.misstep == Misstep::kData) divergence.op.phase = Phase::kInput;
  if (suspect.reference_work.op != nullptr) {
    const OpSummary& other = divergence.reference_op.emplace(
        summarize(reference.trace(), *suspect.reference_work.op, suspect.reference_work.item));
    if (other.name == divergence.op.name) {
      for (const auto& difference :
           differing_arguments(reference, suspect.reference_work, candidate, suspect.work, 1, 0)) {
        divergence.contrasts.push_back({"argument " + std::string(difference.slot),
                                        argument_text(other, difference.slot),
                                        argument_text(divergence.op, difference.slot)});
      }
    }
  }
  if (suspect.value != nullptr && suspect.reference_value != nullptr) {
    const Layout& a = reference.trace().layout(*suspect.reference_value);
    const Layout& b = candidate.trace().layout(*suspect.value);
    if (a.dtype != b.dtype)
      divergence.contrasts.push_back({"dtype", std::string(traits(a.dtype).name), std::string(traits(b.dtype).name)});
    if (suspect.misstep == Misstep::kLayout && !std::ranges::equal(a.strides, b.strides)) {
      divergence.contrasts.push_back(
          {"strides", fmt::to_string(fmt::join(a.strides, ", ")), fmt::to_string(fmt::join(b.strides, ", "))});
    }
  }
  return divergence;
}

}  // namespace opscope
