// What a program without a loss makes of the model's outputs, such as a sum of log-probabilities or a pooled embedding.
#pragma once

#include <utility>

#include "analysis/compare/align/anchors.h"

namespace opscope {

// The candidate's last result as an anchor, if the reference's is of the same op on as many elements.
std::optional<std::pair<ActivationId, Anchor>> pair_final_results(const Activations& reference,
                                                                  const Activations& candidate,
                                                                  const TokenCounts& tokens);

}  // namespace opscope
