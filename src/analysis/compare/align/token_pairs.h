// Which of the reference's tokens each of the candidate's is: in a padded batch, a packed row, a micro-batch or a step
// of decoding.
#pragma once

#include "analysis/compare/align/activations.h"

namespace opscope {

struct TokenPairs {
  std::vector<std::uint32_t> partners;  // for each of the candidate's tokens; kNone for padding too
  std::vector<TokenPlace> places;       // for each of the reference's
  bool is_in_place = false;             // the batches have the same shapes, and each token is paired with its own place
  bool has_same_inputs = false;         // by the digests of what each batch is computed from
  TokenCounts counts;
};

TokenPairs pair_tokens(const Activations& reference, const Activations& candidate);

}  // namespace opscope
