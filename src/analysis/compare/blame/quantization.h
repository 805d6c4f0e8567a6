// What quantizing the weights of one run adds to the error, layer by layer. The typical layer's counts as rounding.
#pragma once

#include <set>

#include "analysis/compare/align/anchors.h"

namespace opscope {

struct Quantization {
  std::set<std::uint32_t> layers;  // the candidate's sites
  double typical = 0;              // 0 if there are too few layers to tell, or it is more than any scheme gives
  ActivationId worst = 0;
  double worst_error = 0;
  bool stands_out = false;
};

// `rounding` is that of the coarsest type in either forward pass.
Quantization measure_quantization(const Anchors& anchors, double rounding);

}  // namespace opscope
