// Tells which batch of tokens each activation belongs to, and where their rows are in it.
#pragma once

#include "analysis/compare/align/activations.h"

namespace opscope {

// Sets the activations' batches and row orders, and returns the batches.
std::vector<Batch> find_batches(const RunIndex& run, std::span<Activation> activations);

}  // namespace opscope
