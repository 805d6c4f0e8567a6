// How much of the later tokens each attention of a language model can see.
#pragma once

#include <vector>

#include "analysis/laws/token_shift.h"

namespace opscope::laws {

struct Sight {
  const Op* op = nullptr;
  std::uint64_t future = 0;  // the scores of later tokens
  std::uint64_t hidden = 0;  // at most this many of them

  bool is_causal() const { return hidden >= future; }
};

// Of each attention among the tokens, on their way to the loss.
std::vector<Sight> sights_of(const LossGraph& graph, const TokenShift& shift);

}  // namespace opscope::laws
