#pragma once

#include <optional>

#include "analysis/compare/run_index.h"

namespace opscope {

// Sets the partners of the op instances in the steps that both runs have. Casts get none.
void align(RunIndex& reference, RunIndex& candidate);

// For each of the candidate's named tensors, the reference's: by name, or else by order and size.
std::vector<std::optional<std::size_t>> pair_named_tensors(const RunIndex& reference, const RunIndex& candidate);

}  // namespace opscope
