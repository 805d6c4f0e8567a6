// How far along the text a loss's labels stand from the tokens that the model read.
#pragma once

#include <vector>

#include "analysis/laws/loss_graph.h"

namespace opscope::laws {

struct TokenShift {
  const Op* loss = nullptr;
  const Op* lookup = nullptr;     // of the tokens
  std::int64_t distance = 0;      // 1 in a model that predicts the next token
  std::int64_t length = 0;        // of a sequence
  std::vector<const Op*> shifts;  // of the labels, the earliest first
  bool hides_labels = false;      // some are replaced, as those of a prompt are
  bool hides_tokens = false;      // as in a masked language model
};

// For each loss whose labels come from the same tensor as a lookup's tokens, with about one label for each token.
std::vector<TokenShift> token_shifts(const LossGraph& graph);

}  // namespace opscope::laws
