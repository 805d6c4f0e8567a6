#pragma once

#include "analysis/compare/align/anchors.h"

namespace opscope {

// Measures one of the candidate's activations against a site of the reference, by the best that both have.
class ActivationMeter {
 public:
  static constexpr std::size_t kAllTokens = std::numeric_limits<std::size_t>::max();

  ActivationMeter(const Activations& reference, const Activations& candidate, const TokenPairs& tokens)
      : reference_(reference), candidate_(candidate), tokens_(tokens) {}

  // Without a partner if they have nothing in common to measure.
  Anchor measure(const Activation& ours, const ActivationSite& theirs, std::size_t most_tokens = kAllTokens) const;

  // For an output that does not show its tokens, such as the logits of the last one alone.
  Anchor measure_by_nearest_rows(const Activation& ours, const ActivationSite& theirs) const;

  std::vector<TokenError> token_errors(const Activation& ours, const ActivationSite& theirs,
                                       std::size_t most_tokens) const;

 private:
  std::vector<TokenError> errors_in_order(const Activation& ours, const RowOrder& order, const ActivationSite& theirs,
                                          std::size_t their_order, std::size_t most_tokens) const;
  const Activation* first_counterpart(const Activation& ours, const ActivationSite& theirs) const;

  const Activations& reference_;
  const Activations& candidate_;
  const TokenPairs& tokens_;
};

}  // namespace opscope
