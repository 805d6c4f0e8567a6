#include "plan/balance/description.h"

#include <algorithm>

#include "plan/balance/files.h"

namespace opscope::plan {
namespace {

LayerKind priced_kind(const DescribedKind& described) {
  LayerKind kind{described.name, described.count, described.lasting_memory};
  const double forward = described.forward;
  std::array<double, kRecomputeTypes.size()> backward{};
  for (const Recompute type : kRecomputeTypes)
    backward[type] = described.backward[type].value_or(backward_time(forward, kRecomputeKeys[type].usual_coefficient));
  for (const Recompute type : kRecomputeTypes) {
    if (const std::optional<double> saved = described.activations[type]) {
      kind.costs[type] = {forward, backward[kNone], std::ranges::min(backward) / 2, backward[type] - backward[kNone],
                          *saved};
    } else if (type == kNone && described.place != DescribedKind::Place::kBody) {
      kind.costs[type] = {forward, backward[kNone], backward[kNone] / 2};
    }
  }
  return kind;
}

}  // namespace

Layers layers_of(const LayerDescription& description) {
  Layers layers{.constant_memory = description.constant_memory};
  for (const DescribedKind& described : description.kinds) {
    LayerKind kind = priced_kind(described);
    if (described.place == DescribedKind::Place::kBody) {
      layers.kinds.push_back(std::move(kind));
    } else {
      const bool is_head = described.place == DescribedKind::Place::kHead;
      (is_head ? layers.head : layers.tail).add(kind.costs[kNone].value_or(CellCost{}), kind.count);
      (is_head ? layers.head_memory : layers.tail_memory) += kind.count * kind.memory;
    }
  }
  return layers;
}

}  // namespace opscope::plan
