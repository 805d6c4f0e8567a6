#pragma once

#include <optional>

#include "analysis/compare/blame/unpaired_path.h"

namespace opscope {

struct AttentionScale {
  double factor = 1;
  const OpInstance* instance = nullptr;  // the last op that scales, or else the softmax
};

// What the one attention on an unpaired path multiplies its scores by, whether in a fused op or in separate ones.
// Nothing unless every op from its queries and keys to its softmax is understood.
std::optional<AttentionScale> attention_scale(const RunIndex& run, const UnpairedPath& path);

}  // namespace opscope
