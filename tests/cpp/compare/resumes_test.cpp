#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

constexpr int kSavedStep = 3;
constexpr int kSteps = 5;

void train_step(SyntheticRun& run, int batch, double lr) {
  const Tensor output = run.module("model", [&] {
    const Tensor hidden = run.linear("up", run.input({8, 16}, batch), 16);
    const Tensor mean = run.buffer("mean", hidden->shape, {});
    run.update("aten::lerp_.Scalar", mean, {hidden},
               mapped(mean, [&](double own, std::size_t i) { return std::lerp(own, hidden->numbers[i], 0.1); }));
    return run.linear("head", run.tanh(hidden), 4);
  });
  run.backward(run.mean_square(output));
  run.adam({.lr = lr});
}

double scheduled(int step) { return 0.02 - 0.002 * step; }

struct Resume {
  Omission omission = Omission::kNone;

  std::pair<SharedTrace, SharedTrace> recordings() const {
    SyntheticRun whole;
    SyntheticRun resumed;
    for (int step = 0; step < kSavedStep; ++step) train_step(whole, step, scheduled(step));
    // What it has before the checkpoint is loaded stays as a new job begins.
    if (omission == Omission::kBuffers) resumed.buffer("model.mean", {8, 16}, {});
    for (const auto& [name, saved] : whole.parameters()) {
      const Tensor parameter = resumed.parameter(name, saved->shape, saved->numbers);
      if (omission == Omission::kMoments) resumed.state(parameter, "exp_avg");
      if (omission == Omission::kStepCount) resumed.state(parameter, "step");
    }
    resumed.load_checkpoint(whole);
    for (int step = kSavedStep; step < kSteps; ++step) {
      train_step(whole, step, scheduled(step));
      train_step(resumed, omission == Omission::kData ? step - kSavedStep : step,
                 scheduled(omission == Omission::kLearningRate ? step - kSavedStep : step));
    }
    return {whole.finish(), resumed.finish()};
  }
};

TEST(Resumes, TheOffsetIsFoundInEitherDirection) {
  const auto [whole, resumed] = Resume{}.recordings();
  const Comparison result = compared(whole, resumed);
  EXPECT_EQ(result.verdict, Verdict::kIdentical);
  EXPECT_EQ(result.step_offset, kSavedStep);
  EXPECT_EQ(result.steps, kSteps - kSavedStep);
  const Comparison reversed = compared(resumed, whole);
  EXPECT_EQ(reversed.verdict, Verdict::kIdentical);
  EXPECT_EQ(reversed.step_offset, -kSavedStep);
}

TEST(Resumes, WhatWasNotRestoredIsNamed) {
  using enum Omission;
  for (const Omission omission : {kMoments, kStepCount, kLearningRate, kBuffers, kData}) {
    const auto [whole, resumed] = Resume{omission}.recordings();
    const Comparison result = compared(whole, resumed);
    EXPECT_EQ(result.step_offset, kSavedStep);
    EXPECT_EQ(result.findings.at(0).as<Divergence>().omission, omission);
  }
}

TEST(Resumes, RunsThatMerelyDifferHaveNoOffset) {
  EXPECT_EQ(compared(Toy{.steps = 4}.recording(), Toy{.first_batch = 2, .steps = 4}.recording()).step_offset, 0);
}

}  // namespace
}  // namespace opscope::synthetic
