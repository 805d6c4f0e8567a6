// Pairs the activations of two forward passes by what they hold, so that the programs may differ in between.
#pragma once

#include "analysis/compare/align/named_pairs.h"
#include "analysis/compare/align/token_pairs.h"

namespace opscope {

// One of the candidate's activations, held against the reference's.
struct Anchor {
  const Activation* partner = nullptr;  // null if it has none, and is then no anchor
  double error = 0;
  std::optional<double> median;  // of the tokens' errors, if there are enough
  std::size_t tokens = 0;        // by whose rows it was measured; 0 if as a whole
  bool is_certain = false;       // paired by its weights or its place, so that it should agree
  bool is_end = false;           // the partner is an output of the model
};

struct TokenError {
  std::uint32_t token = 0;  // the reference's
  double error = 0;
};

class Anchors {
 public:
  Anchors(const Activations& reference, const Activations& candidate, const NamedPairs& named);

  const Activations& reference() const { return reference_; }
  const Activations& candidate() const { return candidate_; }
  const NamedPairs& named() const { return named_; }
  const TokenPairs& tokens() const { return tokens_; }
  const Anchor& operator[](ActivationId id) const { return anchors_[id]; }

  // Whether some site of the candidate has been paired with this activation's.
  bool is_claimed(const Activation& theirs) const { return is_claimed_[theirs.site]; }

  // Against any of the reference's; nothing if they cannot be measured.
  std::optional<double> error_between(const Activation& theirs, const Activation& ours) const;

  // Of an anchor, in the candidate's order. Empty if it was not measured token by token.
  std::vector<TokenError> token_errors(ActivationId id) const;

 private:
  friend class AnchorFinder;

  const Activations& reference_;
  const Activations& candidate_;
  const NamedPairs& named_;
  TokenPairs tokens_;
  std::vector<Anchor> anchors_;
  std::vector<bool> is_claimed_;
};

}  // namespace opscope
