#include "plan/balance/balance.h"

#include <algorithm>

#include "plan/balance/solvers.h"
#include "plan/format.h"

namespace opscope::plan {
namespace {

constexpr double kQuickEffort = 0.04;
constexpr double kHeat = 0.02;

void check(const Problem& problem) {
  const Pipeline& pipeline = problem.pipeline;
  if (!pipeline.flaw().empty()) fail("the pipeline cannot run: {}", pipeline.flaw());
  if (problem.layers.count() + (problem.ends_may_be_empty ? 2 : 0) < pipeline.cells()) {
    fail("{} layers cannot fill {} stages of {} chunks", problem.layers.count(), pipeline.stages, pipeline.chunks);
  }
}

std::vector<int> even_layers(const Problem& problem) {
  std::vector<int> layers;
  even_split(problem.layers.count(), problem.pipeline.cells(), layers);
  return layers;
}

std::optional<Replay> best_even_split(const Problem& problem) {
  std::optional<Replay> best;
  for (const Recompute type : kRecomputeTypes) {
    const auto lacks_type = [&](const LayerKind& kind) { return kind.count > 0 && !kind.costs[type]; };
    if (std::ranges::any_of(problem.layers.kinds, lacks_type)) continue;
    Problem uniform = problem;
    uniform.rule = [type](int, int) { return type; };
    Catalog catalog(uniform);
    const Arrangement plan(catalog, even_layers(problem));
    if (!plan.fits()) continue;
    Replay played = replay(problem, plan.placement());
    if (!best || played.time < best->time) best = std::move(played);
  }
  return best;
}

Arrangement settled(Catalog& catalog, std::vector<int> layers) {
  Arrangement plan(catalog, std::move(layers));
  for (int stage = 0; stage < catalog.problem().pipeline.stages; ++stage) plan.settle(stage);
  return plan;
}

// By bisection, to a thousandth.
double enough_memory(Problem problem) {
  Catalog catalog(problem);
  const auto peak_of = [&](std::vector<int> layers) {
    const Arrangement plan(catalog, std::move(layers));
    double peak = 0;
    for (int stage = 0; stage < problem.pipeline.stages; ++stage) peak = std::max(peak, plan.peak(stage));
    return peak;
  };
  double too_little = std::max(0.0, problem.budget);
  double enough = peak_of(even_layers(problem));
  while (enough - too_little > 1e-3 * enough) {
    problem.budget = (too_little + enough) / 2;
    Fitting fitting = find_fitting(catalog);
    if (!fitting.is_decided && !problem.rule) break;
    if (fitting.layers.empty()) {
      too_little = problem.budget;
    } else {
      enough = peak_of(std::move(fitting.layers));
    }
  }
  return enough;
}

}  // namespace

Balance balance(const Problem& problem) {
  check(problem);
  Catalog catalog(problem);
  Fitting fitting = find_fitting(catalog);
  Balance result{.problem = problem, .is_decided = fitting.is_decided};
  if (fitting.layers.empty()) {
    result.enough_memory = enough_memory(problem);
    return result;
  }
  Arrangement best = anneal(catalog, settled(catalog, std::move(fitting.layers)), 0.7, 2 * kHeat);
  best = anneal(catalog, std::move(best), 0.7, kHeat);
  const bool is_proved = prove(catalog, best);
  Replay played = replay(problem, best.placement());
  result.even = best_even_split(problem);
  if (result.even && result.even->time < played.time && !problem.rule) played = *result.even;
  result.lower_bound = is_proved ? played.time : time_bound(catalog, played.time);
  result.plan = std::move(played);
  return result;
}

Balance score(const Problem& problem, const Placement& placement) {
  check(problem);
  return {problem, replay(problem, placement), best_even_split(problem)};
}

std::optional<Placement> balance_quickly(const Problem& problem) {
  check(problem);
  Catalog catalog(problem);
  Fitting fitting = find_fitting(catalog);
  if (fitting.layers.empty()) return std::nullopt;
  return anneal(catalog, settled(catalog, std::move(fitting.layers)), kQuickEffort, kHeat).placement();
}

}  // namespace opscope::plan
