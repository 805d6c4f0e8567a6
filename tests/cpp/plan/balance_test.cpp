#include "plan/balance/balance.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "base/error.h"
#include "plan/balance/solvers.h"
#include "plan/linear_algebra.h"

namespace opscope::plan {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Tries every cell and every type for every layer, and follows memory task by task.
class BruteForce {
 public:
  explicit BruteForce(const Problem& problem)
      : problem_(problem), simulator_(problem.pipeline), cells_(problem.pipeline.cells()) {
    for (const LayerKind& kind : problem.layers.kinds) layers_.insert(layers_.end(), kind.count, &kind);
    for (int stage = 0; stage < problem.pipeline.stages; ++stage) {
      lasting_.push_back(problem.fixed_memory(stage));
      orders_.push_back(stage_order(problem.pipeline, stage));
    }
    cells_.front().add(problem.layers.head, 1);
    cells_.back().add(problem.layers.tail, 1);
    place(0, -1);
  }

  double best_time = kNever;
  double least_peak = kNever;

 private:
  void place(std::size_t layer, int previous_cell) {
    const int cells = problem_.pipeline.cells();
    if (layer == layers_.size()) return previous_cell == cells - 1 ? score() : void();
    for (int cell = std::max(0, previous_cell); cell <= std::min(previous_cell + 1, cells - 1); ++cell) {
      lasting_[problem_.pipeline.stage_of(cell)] += layers_[layer]->memory;
      for (const std::optional<CellCost>& cost : layers_[layer]->costs) {
        if (!cost) continue;
        cells_[cell].add(*cost, 1);
        place(layer + 1, cell);
        cells_[cell].add(*cost, -1);
      }
      lasting_[problem_.pipeline.stage_of(cell)] -= layers_[layer]->memory;
    }
  }

  void score() {
    double peak = 0;
    for (int stage = 0; stage < problem_.pipeline.stages; ++stage) {
      double held = lasting_[stage];
      for (const Task& task : orders_[stage]) {
        const double saved = cells_[problem_.pipeline.cell_of(task.chunk, stage)].saved / problem_.pipeline.splits;
        if (task.pass != Pass::kInputGradient) held += task.pass == Pass::kForward ? saved : -saved;
        peak = std::max(peak, held);
      }
    }
    least_peak = std::min(least_peak, peak);
    if (peak <= problem_.budget) best_time = std::min(best_time, simulator_.run(cells_, problem_.send));
  }

  const Problem& problem_;
  Simulator simulator_;
  std::vector<CellCost> cells_;
  std::vector<const LayerKind*> layers_;
  std::vector<double> lasting_;
  std::vector<std::vector<Task>> orders_;
};

// All figures are whole, so that sums are exact.
Problem random_problem(unsigned seed, int types, int spare_layers) {
  std::mt19937 random(seed);
  const auto between = [&](int least, int most) { return least + static_cast<int>(random() % (most - least + 1)); };
  const auto amount = [&](int least, int most) { return static_cast<double>(between(least, most)); };
  Problem problem{.pipeline = {static_cast<Schedule>(seed % kScheduleNames.size()), between(2, 3), 1, between(6, 8)},
                  .send = amount(0, 2)};
  Pipeline& pipeline = problem.pipeline;
  if (pipeline.schedule == Schedule::kSequenceSplit) pipeline.splits = 2;
  if (!pipeline.flaw().empty()) pipeline.chunks = 2;
  if (types > 1 && pipeline.chunks > 1) pipeline.stages = 2;
  problem.layers = {.head = {amount(0, 9), amount(4, 9)},
                    .tail = {amount(0, 30), amount(8, 50), 4, 0, amount(0, 9)},
                    .head_memory = amount(0, 90),
                    .tail_memory = amount(0, 90)};
  for (int left = pipeline.cells() + spare_layers, kinds = between(1, 3); left > 0; --kinds) {
    LayerKind& kind =
        problem.layers.kinds.emplace_back(LayerKind{"kind", kinds == 1 ? left : between(1, left), amount(5, 60)});
    left -= kind.count;
    const double forward = amount(6, 20);
    kind.costs[kNone] = {forward, 2 * forward, forward, 0, amount(20, 40)};
    if (types > 1) kind.costs[kFull] = {forward, 2 * forward, forward, forward, amount(1, 5)};
    if (types > 2) kind.costs[kSelective] = {forward, 2 * forward, forward, amount(1, 5), amount(8, 19)};
  }
  return problem;
}

Problem llama_like(const Pipeline& pipeline, double budget) {
  LayerKind body{"body", 40, 1700};
  body.costs[kNone] = {100, 200, 100, 0, 1000};
  body.costs[kSelective] = {100, 200, 100, 8, 740};
  body.costs[kFull] = {100, 200, 100, 100, 32};
  return {{{body}, {13, 26}, {113, 226}, 9000, 6000}, pipeline, budget};
}

TEST(Balance, IsAsFastAsBruteForce) {
  int fitting = 0;
  for (unsigned seed = 0; seed < 70; ++seed) {
    Problem problem = random_problem(seed, 3, 2);
    problem.budget = BruteForce(problem).least_peak - 10 + seed % 10 * 25;
    const double best = BruteForce(problem).best_time;
    const Balance found = balance(problem);
    ASSERT_EQ(found.plan.has_value(), best < kNever) << seed;
    if (!found.plan) continue;
    ++fitting;
    EXPECT_TRUE(found.plan->fits) << seed;
    EXPECT_NEAR(found.plan->time, best, 1e-9) << seed;
    Catalog catalog(problem);
    EXPECT_LE(time_bound(catalog, 2 * best), best + 1e-9) << seed;
  }
  EXPECT_EQ(fitting, 63);
}

TEST(Balance, SaysThatNothingFitsOnlyWhenThatIsTrue) {
  for (unsigned seed = 100; seed < 400; ++seed) {
    Problem problem = random_problem(seed, 1, 6);
    const double least = problem.budget = BruteForce(problem).least_peak;
    Catalog catalog(problem);
    const Fitting fitting = find_fitting(catalog);
    ASSERT_FALSE(fitting.layers.empty()) << seed;
    EXPECT_TRUE(replay(problem, Arrangement(catalog, fitting.layers).placement()).fits) << seed;

    problem.budget = least - 0.25;
    const Balance none = balance(problem);
    EXPECT_TRUE(!none.plan && none.is_decided) << seed;
    EXPECT_NEAR(none.enough_memory, least, 1e-3 * least) << seed;
  }
}

TEST(Balance, GivesTheSamePlanEachTimeAndBeatsTheEvenSplit) {
  const Problem problem = llama_like({Schedule::kInterleaved, 4, 2, 8}, 50000);
  const Balance first = balance(problem);
  const Balance second = balance(problem);
  if (!first.plan || !second.plan || !first.even) FAIL() << "no plan";
  EXPECT_EQ(first.plan->placement, second.plan->placement);
  EXPECT_LE(first.plan->peak(), 50000);
  EXPECT_LT(first.plan->time, 0.95 * first.even->time);
  EXPECT_LE(first.lower_bound, first.plan->time);
}

TEST(Balance, KeepsToAFrameworksRule) {
  Problem problem = llama_like({Schedule::k1F1B, 4, 1, 8}, 52000);
  problem.rule = [](int, int in_cell) { return in_cell < 3 ? kFull : kNone; };
  const Balance found = balance(problem);
  if (!found.plan) FAIL() << "no plan";
  EXPECT_EQ(found.plan->placement.of_type(kFull), (std::vector{3, 3, 3, 3}));
  EXPECT_EQ(found.plan->placement.of_type(kSelective), (std::vector{0, 0, 0, 0}));
}

TEST(Balance, RefusesAPlanThatLosesLayersOrUsesAnUnknownType) {
  const Problem problem = llama_like({Schedule::k1F1B, 2, 1, 8}, 90000);
  Placement placement(2, 1);
  placement.at(0, 0, kFull) = 20;
  EXPECT_THROW(score(problem, placement), Error);
  placement.at(1, 0, kBoth) = 20;
  EXPECT_THROW(score(problem, placement), Error);
}

TEST(LeastSquares, HoldsAFigureAtZeroRatherThanBelow) {
  const Rows rows = {{1, 1}, {2, 1}, {3, 1}};
  const Vector targets = {1, 3, 5};
  EXPECT_NEAR(least_squares(rows, targets)[1], -1, 1e-12);
  const Vector held = non_negative_least_squares(rows, targets);
  EXPECT_NEAR(held[0], 22.0 / 14, 1e-12);
  EXPECT_EQ(held[1], 0);
  EXPECT_TRUE(least_squares({{1, 2}, {2, 4}}, {1, 2}).empty());
}

}  // namespace
}  // namespace opscope::plan
