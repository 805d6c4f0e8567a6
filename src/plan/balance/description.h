// A model as its kinds of layer, in milliseconds and megabytes: what a layer description holds, or a recording shows.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "plan/balance/problem.h"

namespace opscope::plan {

inline constexpr int kMostDescribedLayers = 4096;

struct DescribedKind {
  enum class Place { kHead, kBody, kTail };
  static constexpr std::array<std::string_view, 3> kPlaceNames = {"HEAD", "BODY", "TAIL"};
  using ByRecompute = std::array<std::optional<double>, kRecomputeTypes.size()>;

  std::string name;
  Place place = Place::kBody;
  int count = 0;
  double lasting_memory = 0;
  double forward = 0;
  ByRecompute backward;     // with its recomputation; where absent, the usual multiple of forward
  ByRecompute activations;  // a type of recomputation that has none is not used
};

struct LayerDescription {
  std::string name;
  std::vector<DescribedKind> kinds;
  double constant_memory = 0;
};

// `coefficient` is what recomputation adds, as a share of a backward pass that takes twice as long as forward.
inline double backward_time(double forward, double coefficient) { return 2 * forward * (1 + coefficient); }

Layers layers_of(const LayerDescription& description);

}  // namespace opscope::plan
