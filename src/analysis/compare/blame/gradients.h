// Where the ops of backward cannot be paired, the parameters' gradients are the only anchors.
#pragma once

#include "analysis/compare/align/gradient_pairs.h"
#include "analysis/compare/comparison.h"

namespace opscope {

struct WrongGradients {
  struct Culprit {
    const ParameterPair* pair;
    double error;
  };
  std::vector<Culprit> culprits;  // in the order in which backward makes them
  double expected = 0;
  std::optional<double> factor;  // by which all of them are a multiple of the reference's
};

// Is shown the steps in order.
class GradientJudge {
 public:
  std::optional<WrongGradients> judge(std::uint64_t step, std::span<const ParameterPair> pairs, double rounding);

  double room(double rounding) const;
  bool has_drifted(double rounding) const;
  const std::optional<Consequence>& largest() const { return largest_; }  // among those that were accepted

 private:
  std::uint64_t steps_ = 0;
  std::optional<Consequence> largest_;
};

}  // namespace opscope
