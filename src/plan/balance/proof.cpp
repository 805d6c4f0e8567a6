// How good a plan is: branch and bound for small problems, and a lower bound for all.
#include <algorithm>
#include <limits>

#include "plan/balance/solvers.h"

namespace opscope::plan {
namespace {

constexpr double kMostSplits = 100'000;
constexpr double kMostProofWork = 1e8;  // in simulated tasks
constexpr double kNever = std::numeric_limits<double>::infinity();

class Prover {
 public:
  Prover(Catalog& catalog, Arrangement& best)
      : catalog_(catalog),
        problem_(catalog.problem()),
        simulator_(problem_.pipeline),
        best_(best),
        best_time_(simulator_.run(best.cells(), problem_.send)),
        layers_(best.layers().size()),
        is_fixed_(layers_.size()) {}

  bool run() {
    split_from(0, problem_.layers.count());
    return work_ <= kMostProofWork;
  }

 private:
  void split_from(int cell, int left) {
    const bool is_last = cell + 1 == std::ssize(layers_);
    for (int count = std::max(problem_.least_layers(cell), is_last ? left : 0);
         count <= left && work_ <= kMostProofWork; ++count) {
      layers_[cell] = count;
      work_ += 10;
      if (!is_last) {
        split_from(cell + 1, left - count);
      } else if (Arrangement plan(catalog_, layers_); plan.fits()) {
        choose_mixes(plan);
      }
    }
  }

  // Cells that are not fixed hold their leanest mix. Each hopes for the fastest that would fit beside the others'.
  void choose_mixes(Arrangement& plan) {
    const Pipeline& pipeline = problem_.pipeline;
    Arrangement hoped = plan;
    for (int cell = 0; cell < pipeline.cells(); ++cell) {
      if (is_fixed_[cell] == 0) hoped.choose(cell, std::max(0, plan.fastest_fitting(cell)));
    }
    work_ += 50.0 * pipeline.cells();
    const double goal = best_time_ * (1 - kRounding);
    if (end_time_bound(pipeline, hoped.cells(), problem_.send) >= goal) return;
    work_ += static_cast<double>(simulator_.tasks());
    const double time = simulator_.run(hoped.cells(), problem_.send);
    if (time >= goal) return;
    for (int cell = 0; cell < pipeline.cells(); ++cell) {
      if (is_fixed_[cell] != 0 || hoped.fits(pipeline.stage_of(cell))) continue;
      is_fixed_[cell] = 1;
      for (int choice = hoped.choice(cell); choice >= 0 && work_ <= kMostProofWork; --choice) {
        plan.choose(cell, choice);
        choose_mixes(plan);
      }
      is_fixed_[cell] = 0;
      return;
    }
    if (!hoped.fits()) return;
    best_time_ = time;
    best_ = std::move(hoped);
  }

  Catalog& catalog_;
  const Problem& problem_;
  Simulator simulator_;
  Arrangement& best_;
  double best_time_;
  std::vector<int> layers_;
  std::vector<char> is_fixed_;
  double work_ = 0;
};

// The least time that each layer can take, and the least that it delays the stages after it.
struct Quickest {
  double round_trip = 0;      // of one micro-batch through everything
  std::vector<double> ramps;  // summed over the layers before each
  double least_ramp = kNever;
};

double ramp_of(const CellCost& cost, const Pipeline& pipeline) {
  return (pipeline.defers_weight_gradients() ? cost.forward : cost.total()) / pipeline.splits;
}

Quickest quickest_layers(const Problem& problem) {
  Quickest result{problem.layers.head.total() + problem.layers.tail.total(),
                  {ramp_of(problem.layers.head, problem.pipeline)}};
  for (const LayerKind& kind : problem.layers.kinds) {
    CellCost quickest{.forward = kNever};
    for (const std::optional<CellCost>& cost : kind.costs)
      quickest = cost && cost->total() < quickest.total() ? *cost : quickest;
    for (int layer = 0; layer < kind.count; ++layer) {
      result.round_trip += quickest.total();
      result.ramps.push_back(result.ramps.back() + ramp_of(quickest, problem.pipeline));
      result.least_ramp = std::min(result.least_ramp, ramp_of(quickest, problem.pipeline));
    }
  }
  return result;
}

// The least cost of one micro-batch on a stage with these layers, if they all had as few live as its luckiest chunk.
std::optional<CellCost> least_cost(Catalog& catalog, int stage, int first, int count) {
  const Problem& problem = catalog.problem();
  double live = 0;
  for (const LiveSet& moment : catalog.moments(stage)) live = std::max(live, std::ranges::min(moment));
  const Menu& menu = catalog.menu(first, count);
  const double room = problem.budget * (1 + kRounding) - problem.fixed_memory(stage) - menu.lasting;
  const auto beyond =
      std::ranges::upper_bound(menu.mixes, room, {}, [&](const Mix& mix) { return live * mix.cost.saved; });
  if (beyond == menu.mixes.begin()) return std::nullopt;
  CellCost cost = std::prev(beyond)->cost;
  if (stage == 0) cost.add(problem.layers.head, 1);
  if (stage == problem.pipeline.stage_of(problem.pipeline.cells() - 1)) cost.add(problem.layers.tail, 1);
  return cost;
}

// When the step can end at the soonest, by one stage's work. `ramp` is the way to the stage and back.
double stage_bound(const Pipeline& pipeline, int stage, const CellCost& cost, double ramp, double round_trip) {
  const double bound = ramp + pipeline.micro_batches * cost.total();
  if (pipeline.schedule != Schedule::k1F1B) return bound;
  // Only the forwards of the warm-up can run while the first micro-batch makes its round trip.
  const int warm_up = std::min(pipeline.micro_batches, pipeline.stages - stage);
  return std::max(bound, round_trip + (pipeline.micro_batches - 1) * cost.total() - (warm_up - 1) * cost.forward);
}

}  // namespace

bool prove(Catalog& catalog, Arrangement& best) {
  const Problem& problem = catalog.problem();
  const int cells = problem.pipeline.cells();
  const int spare = problem.layers.count() - cells + (problem.ends_may_be_empty ? 2 : 0);
  double splits = 1;
  for (int cell = 1; cell < cells && splits <= kMostSplits; ++cell)
    splits *= (spare + cell) / static_cast<double>(cell);
  return splits <= kMostSplits && Prover(catalog, best).run();
}

// A stage waits for the ramp to it and back, and does its own work for every micro-batch.
double time_bound(Catalog& catalog, double known) {
  const Problem& problem = catalog.problem();
  const Pipeline& pipeline = problem.pipeline;
  const Quickest quickest = quickest_layers(problem);
  const int layers = problem.layers.count();
  const auto ramp_to = [&](int stage) {
    return stage == 0 ? 0 : quickest.ramps.front() + (stage - 1 + problem.least_layers(0)) * quickest.least_ramp;
  };
  if (pipeline.chunks > 1 && catalog.depends_on_position()) {
    double sum = quickest.round_trip * pipeline.micro_batches;
    for (int stage = 0; stage < pipeline.stages; ++stage) sum += ramp_to(stage);
    return std::min(known, sum / pipeline.stages);
  }
  // The least that the slowest stage so far can take, by the number of layers placed.
  std::vector<double> slowest(layers + 1, kNever);
  slowest.front() = 0;
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    std::vector<double> next(layers + 1, kNever);
    for (int first = 0; first <= layers; ++first) {
      const double ramp = pipeline.chunks == 1 && stage > 0 ? quickest.ramps[first] : ramp_to(stage);
      for (int count = problem.ends_may_be_empty ? 0 : pipeline.chunks;
           slowest[first] < known && first + count <= layers; ++count) {
        const std::optional<CellCost> cost = least_cost(catalog, stage, first, count);
        const double time = cost ? stage_bound(pipeline, stage, *cost, ramp, quickest.round_trip) : kNever;
        if (time >= known) break;
        next[first + count] = std::min(next[first + count], std::max(slowest[first], time));
      }
    }
    slowest = std::move(next);
  }
  return std::min(known, slowest.back());
}

}  // namespace opscope::plan
