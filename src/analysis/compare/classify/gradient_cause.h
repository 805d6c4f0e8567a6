#pragma once

#include "analysis/compare/blame/gradients.h"
#include "analysis/compare/blame/suspect.h"

namespace opscope {

// The cause and the consequences. `pairs` is how many gradients were compared.
Divergence explain_gradients(const WrongGradients& wrong, std::uint64_t step, std::size_t pairs, bool has_ranks);

// With its place, within one process. Nothing if the step makes up for it, as by a division after backward.
std::optional<Finding> explain_gradients(const WrongGradients& wrong, const StepPair& step,
                                         std::span<const ParameterPair> all, bool outputs_agree);

}  // namespace opscope
