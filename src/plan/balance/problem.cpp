#include "plan/balance/problem.h"

#include <algorithm>

#include "plan/format.h"

namespace opscope::plan {
namespace {

void check_order(const Layers& layers, const Placement& placement) {
  int reached = 0;  // the last cell with a layer of an earlier kind
  for (int kind = 0; kind < placement.kinds(); ++kind) {
    const LayerKind& wanted = layers.kinds[kind];
    long placed = 0;
    for (int cell = 0; cell < placement.cells(); ++cell) {
      if (placement.of_kind(cell, kind) == 0) continue;
      if (cell < reached) fail("the plan puts a layer of {} before one that precedes it in the model", wanted.name);
      reached = cell;
      placed += placement.of_kind(cell, kind);
    }
    if (placed != wanted.count)
      fail("the plan places {} layers of {}, but there are {}", placed, wanted.name, wanted.count);
  }
}

}  // namespace

int Layers::count() const {
  int total = 0;
  for (const LayerKind& kind : kinds) total += kind.count;
  return total;
}

double Problem::fixed_memory(int stage) const {
  return layers.constant_memory + (extra_memory.empty() ? 0 : extra_memory[stage]) +
         (stage == 0 ? layers.head_memory : 0) +
         (stage == pipeline.stage_of(pipeline.cells() - 1) ? layers.tail_memory : 0);
}

double Replay::peak() const { return std::ranges::max(peaks); }

Replay replay(const Problem& problem, const Placement& placement) {
  const Pipeline& pipeline = problem.pipeline;
  check_order(problem.layers, placement);
  Replay result{placement, std::vector<CellCost>(pipeline.cells()), std::vector<double>(pipeline.stages)};
  for (int cell = 0; cell < pipeline.cells(); ++cell) {
    for (int index = 0; index < placement.kinds(); ++index) {
      const LayerKind& kind = problem.layers.kinds[index];
      result.lasting[pipeline.stage_of(cell)] += placement.of_kind(cell, index) * kind.memory;
      for (const Recompute type : kRecomputeTypes) {
        const int count = placement.at(cell, index, type);
        const std::optional<CellCost>& cost = kind.costs[type];
        if (count > 0 && !cost)
          fail("the plan uses {}, for which {} has no memory figure", kRecomputeNames[type], kind.name);
        if (cost) result.cells[cell].add(*cost, count);
      }
    }
  }
  result.cells.front().add(problem.layers.head, 1);
  result.cells.back().add(problem.layers.tail, 1);
  Simulator simulator(pipeline);
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    const std::vector<LiveSet> moments = peak_moments(pipeline, stage);
    result.lasting[stage] += problem.fixed_memory(stage);
    result.peaks.push_back(result.lasting[stage] + saved_at(fullest_moment(moments, pipeline, result.cells, stage),
                                                            pipeline, result.cells, stage));
  }
  result.bubble = simulator.bubble(result.cells, problem.send);
  result.time = simulator.run(result.cells, problem.send);
  result.fits = result.peak() <= problem.budget * (1 + 2 * kRounding);
  return result;
}

}  // namespace opscope::plan
