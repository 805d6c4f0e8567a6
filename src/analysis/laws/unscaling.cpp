// An update uses the gradients without GradScaler's scale.
#include <algorithm>

#include "analysis/laws/laws.h"

namespace opscope::laws {

void check_unscaling(const Training& training, Verdicts& verdicts) {
  const Trace& trace = training.trace;
  if (training.updates.size() < kFewestRepeats || !trace.scaler_decisions.empty()) return;
  const LoopEvent& first = *training.updates.front().event;
  const double scale = loss_scale_in(trace, first.step);
  if (scale <= 1) return;
  const auto unscales = [&](const Op& op) { return trace.meaning(op).role == OpRole::kLossScaling; };
  // The program may divide by the scale itself.
  const auto is_edited = [](const Parameter& parameter) {
    return !parameter.uses.empty() && parameter.uses.front().chain.edit != nullptr;
  };
  if (std::ranges::any_of(ops_of_step(trace, first.step), unscales) ||
      std::ranges::any_of(training.parameters, is_edited))
    return;
  verdicts.add(Level::kSuspicion, training.locate(first),
               {Breach::kStillScaled, training.updates.size(), training.updates.size(), 1, scale});
}

}  // namespace opscope::laws
