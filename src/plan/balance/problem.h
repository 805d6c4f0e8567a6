// Which layers should each cell of a pipeline hold, and which of them should it recompute?
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/pipeline/placement.h"
#include "plan/pipeline/simulator.h"

namespace opscope::plan {

struct LayerKind {
  std::string name;
  int count = 0;
  double memory = 0;  // that lasts: parameters, gradients and optimizer state
  std::array<std::optional<CellCost>, kRecomputeTypes.size()> costs;
};

// What a model is made of, in any one unit of time and of memory.
struct Layers {
  std::vector<LayerKind> kinds;  // in the model's order
  CellCost head;
  CellCost tail;
  double head_memory = 0;
  double tail_memory = 0;
  double constant_memory = 0;  // on every stage
  int counted_in_tail = 0;     // layers of multi-token prediction, which MindFormers counts as the last cell's

  int count() const;
};

struct Problem {
  Layers layers;
  Pipeline pipeline;
  double budget = 0;
  double send = 0;
  std::vector<double> extra_memory;  // by stage, if not empty
  bool ends_may_be_empty = false;    // the first and last cell; all others hold a layer or more

  // For a framework that takes no recomputation per stage: a layer's type, from its index in the model and in its cell.
  std::function<Recompute(int, int)> rule;

  int least_layers(int cell) const { return ends_may_be_empty && (cell == 0 || cell == pipeline.cells() - 1) ? 0 : 1; }

  // What a stage holds whichever layers it gets.
  double fixed_memory(int stage) const;
};

// A placement, played through.
struct Replay {
  Placement placement;
  std::vector<CellCost> cells;
  std::vector<double> lasting;  // by stage
  std::vector<double> peaks;
  double time = 0;
  Bubble bubble;
  bool fits = false;

  double peak() const;
};

// Throws Error if the placement does not hold the problem's layers in their order.
Replay replay(const Problem& problem, const Placement& placement);

// Sums of the same figures in another order may differ by this share.
inline constexpr double kRounding = 1e-12;

}  // namespace opscope::plan
