#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "plan/pipeline/simulator.h"

namespace opscope::plan {
namespace {

// Backward takes twice as long, and a cell saves as much memory as its forward takes time.
std::vector<CellCost> cells_with(const std::vector<double>& forwards) {
  std::vector<CellCost> cells(forwards.size());
  std::ranges::transform(forwards, cells.begin(), [](double time) { return CellCost{time, 2 * time, time, 0, time}; });
  return cells;
}

std::vector<double> peaks_of(const Pipeline& pipeline, const std::vector<CellCost>& cells) {
  std::vector<double> peaks(pipeline.stages);
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    const std::vector<LiveSet> moments = peak_moments(pipeline, stage);
    peaks[stage] = saved_at(fullest_moment(moments, pipeline, cells, stage), pipeline, cells, stage);
  }
  return peaks;
}

std::vector<Pipeline> small_pipelines() {
  std::vector<Pipeline> pipelines;
  for (int schedule = 0; schedule < std::ssize(kScheduleNames); ++schedule) {
    for (const int stages : {1, 2, 3, 5}) {
      for (int micro_batches = 1; micro_batches <= 6 * stages + 1; ++micro_batches) {
        for (const auto& [chunks, splits] : {std::pair(1, 1), {2, 1}, {4, 1}, {1, 3}}) {
          const Pipeline pipeline{static_cast<Schedule>(schedule), stages, chunks, micro_batches, splits};
          if (pipeline.flaw().empty()) pipelines.push_back(pipeline);
        }
      }
    }
  }
  return pipelines;
}

std::vector<CellCost> random_cells(const Pipeline& pipeline, std::mt19937& random) {
  std::vector<double> forwards(pipeline.cells());
  for (double& time : forwards) time = 1 + static_cast<double>(random() % 9);
  return cells_with(forwards);
}

TEST(Simulator, GivesSappsFigureForOneChunk) {
  EXPECT_NEAR(Simulator({Schedule::k1F1B, 4, 1, 16}).run(cells_with({8, 8, 8, 8.8}), 0), 494.4, 1e-9);
}

TEST(Simulator, GivesSappsFiguresForTwoChunks) {
  const Pipeline pipeline{Schedule::kInterleaved, 4, 2, 8};
  const std::vector<CellCost> cells = cells_with({2, 2, 2, 2, 1, 2, 3, 3.2});
  EXPECT_NEAR(Simulator(pipeline).run(cells, 0), 145.8, 1e-9);
  EXPECT_EQ(peaks_of(pipeline, cells), (std::vector<double>{19, 18, 17, 11.2}));
}

TEST(Simulator, HasEachSchedulesClosedFormBubble) {
  constexpr double kForward = 3;
  constexpr double kBackward = 5.5;
  constexpr double kWeight = 2.5;
  for (const int stages : {2, 3, 4, 8}) {
    const auto bubble = [&](Schedule schedule, int chunks, int splits) {
      const Pipeline pipeline{schedule, stages, chunks, 4 * stages, splits};
      const std::vector<CellCost> cells(pipeline.cells(), {kForward, kBackward, kWeight});
      return (Simulator(pipeline).run(cells, 0) - busy_time(pipeline, cells, 0)) / (stages - 1);
    };
    EXPECT_NEAR(bubble(Schedule::kGPipe, 1, 1), kForward + kBackward, 1e-9);
    EXPECT_NEAR(bubble(Schedule::k1F1B, 1, 1), kForward + kBackward, 1e-9);
    EXPECT_NEAR(bubble(Schedule::kInterleaved, 3, 1), kForward + kBackward, 1e-9);
    EXPECT_NEAR(bubble(Schedule::kLessMemory, 3, 1), kForward + kBackward, 1e-9);
    EXPECT_NEAR(bubble(Schedule::kSequenceSplit, 1, 4), (kForward + kBackward) / 4, 1e-9);
    EXPECT_NEAR(bubble(Schedule::kZeroBubble, 1, 1), kForward + kBackward - 2 * kWeight, 1e-9);
    // DeepSeek's F&B + B - 3W, where F&B is a forward and a backward.
    EXPECT_NEAR(bubble(Schedule::kDualPipeV, 2, 1), kForward + 2 * kBackward - 3 * kWeight, 1e-9) << stages;
  }
}

TEST(Simulator, HoldsEachSchedulesNumberOfMicroBatches) {
  const auto peaks = [](const Pipeline& pipeline) {
    return peaks_of(pipeline, cells_with(std::vector<double>(pipeline.cells(), 1)));
  };
  using Peaks = std::vector<double>;
  EXPECT_EQ(peaks({Schedule::kGPipe, 4, 1, 20}), (Peaks{20, 20, 20, 20}));
  EXPECT_EQ(peaks({Schedule::k1F1B, 4, 1, 20}), (Peaks{4, 3, 2, 1}));
  EXPECT_EQ(peaks({Schedule::kInterleaved, 4, 2, 20}), (Peaks{11, 9, 7, 5}));
  EXPECT_EQ(peaks({Schedule::kLessMemory, 4, 2, 20}), (Peaks{8, 7, 6, 5}));
  EXPECT_EQ(peaks({Schedule::kSequenceSplit, 4, 1, 20, 2}), (Peaks{2.5, 2, 1.5, 1}));
  EXPECT_EQ(peaks({Schedule::kZeroBubble, 4, 1, 20}), (Peaks{4, 4, 4, 4}));
  EXPECT_EQ(peaks({Schedule::kDualPipeV, 4, 2, 20}), (Peaks{9, 9, 9, 9}));
}

TEST(Simulator, ChargesASendForEachHopBetweenStages) {
  EXPECT_DOUBLE_EQ(Simulator({Schedule::k1F1B, 3, 1, 1}).run(cells_with({1, 1, 1}), 0.25), 9 + 4 * 0.25);
  EXPECT_DOUBLE_EQ(Simulator({Schedule::kInterleaved, 1, 3, 1}).run(cells_with({1, 1, 1}), 0.25), 9);
}

TEST(Simulator, SplitsTheBubbleByCause) {
  const Pipeline pipeline{Schedule::k1F1B, 4, 1, 16};
  Simulator simulator(pipeline);
  std::vector<CellCost> cells = cells_with({8, 8, 8, 8.8});
  Bubble bubble = simulator.bubble(cells, 0);
  EXPECT_NEAR(bubble.schedule, 3 * 3 * 8.2, 1e-9);
  EXPECT_NEAR(bubble.imbalance, 494.4 - 19 * 3 * 8.2, 1e-9);
  EXPECT_EQ(bubble.recompute, 0);
  EXPECT_EQ(bubble.communication, 0);

  cells[3].recompute = 4;
  bubble = simulator.bubble(cells, 1);
  EXPECT_NEAR(bubble.recompute, 16 * 4 - 16, 1e-9);
  EXPECT_NEAR(bubble.communication, 6, 1e-9);
}

TEST(Simulator, RunsEveryShapeAndNeverBeatsItsBound) {
  std::mt19937 random(1);
  for (const Pipeline& pipeline : small_pipelines()) {
    const std::vector<CellCost> cells = random_cells(pipeline, random);
    Simulator simulator(pipeline);
    ASSERT_GE(simulator.run(cells, 0.5), end_time_bound(pipeline, cells, 0.5) - 1e-9);
    const double end = simulator.run(cells, 0);
    const std::vector<double> visits = simulator.critical_path();
    double length = 0;
    for (std::size_t work = 0; work < visits.size(); ++work)
      length += visits[work] * cells[work / kPasses].duration(static_cast<Pass>(work % kPasses));
    ASSERT_NEAR(length, end, 1e-6);
  }
}

TEST(Simulator, PeakMomentsAgreeWithTheWholeTimeline) {
  std::mt19937 random(2);
  for (const Pipeline& pipeline : small_pipelines()) {
    const std::vector<CellCost> cells = random_cells(pipeline, random);
    Simulator simulator(pipeline);
    simulator.run(cells, 0);
    std::vector<double> held(pipeline.stages);
    std::vector<double> most(pipeline.stages);
    for (const TimedTask& each : simulator.timeline()) {
      const double saved = cells[pipeline.cell_of(each.task.chunk, each.stage)].saved / pipeline.splits;
      if (each.task.pass != Pass::kInputGradient) held[each.stage] += each.task.pass == Pass::kForward ? saved : -saved;
      most[each.stage] = std::max(most[each.stage], held[each.stage]);
    }
    const std::vector<double> peaks = peaks_of(pipeline, cells);
    for (int stage = 0; stage < pipeline.stages; ++stage) {
      ASSERT_NEAR(peaks[stage], most[stage], 1e-9);
      ASSERT_NEAR(held[stage], 0, 1e-9);
    }
  }
}

TEST(Simulator, RefusesAShapeThatItsScheduleCannotRun) {
  EXPECT_THROW(Simulator({Schedule::kDualPipeV, 4, 2, 7}), Error);
  EXPECT_THROW(Simulator({Schedule::k1F1B, 4, 2, 8}), Error);
  EXPECT_THROW(Simulator({Schedule::k1F1B, 1000, 1, 1'000'000}), Error);
}

}  // namespace
}  // namespace opscope::plan
