// What each layer of a recorded model costs, for one micro-batch.
#pragma once

#include <string>
#include <vector>

#include "trace/trace.h"

namespace opscope {

struct LayerProfile {
  std::string name;
  double forward_ms = 0;
  double backward_ms = 0;
  std::uint64_t lasting_bytes = 0;     // parameters, gradients and optimizer state
  std::uint64_t activation_bytes = 0;  // that it makes and backward reads
  std::uint64_t output_bytes = 0;      // that it hands on, which is all that stays if it is recomputed
};

// What comes before the layers, then each layer, then what comes after them. The layers are the numbered modules of the
// list that takes the most time. Throws Error for a run that cannot tell.
std::vector<LayerProfile> profile_layers(const Trace& trace);

}  // namespace opscope
