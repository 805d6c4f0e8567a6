#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "analysis/compare/expect/hidden_rounding.h"
#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/loss_differences.h"
#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

constexpr double kFloat32Rounding = 6e-8;
constexpr double kBFloat16Rounding = 4e-3;

EndSeries gradients_off_by(std::initializer_list<double> errors, double rounding) {
  EndSeries series{.rounding = rounding, .trains = true};
  for (const double error : errors) {
    series.steps.emplace(series.steps.size(), StepEnds{{{EndKind::kGradients, {Subject::kAllGradients}, error}}, true});
  }
  return series;
}

std::vector<StepSummary> steps_with_losses(const std::vector<double>& losses) {
  std::vector<StepSummary> steps;
  steps.reserve(losses.size());
  for (const double loss : losses) steps.push_back({.step = steps.size(), .loss = loss});
  return steps;
}

EndsJudgement judge_losses(const std::vector<double>& reference, const std::vector<double>& candidate,
                           const std::vector<double>& scales = {}) {
  EndSeries series{.rounding = kFloat32Rounding};
  add_loss_differences(steps_with_losses(reference), steps_with_losses(candidate), scales, series);
  return judge_ends(series);
}

std::optional<std::uint64_t> leap_step(const EndsJudgement& judgement) {
  return judgement.leap ? std::optional(judgement.leap->step) : std::nullopt;
}

TEST(Ends, ALeapIsAFinding) {
  EXPECT_EQ(leap_step(judge_ends(gradients_off_by({1e-7, 2e-7, 0.1, 0.2}, kFloat32Rounding))), 2U);
}

TEST(Ends, TheSameErrorIsRoundingInLowPrecision) {
  const EndsJudgement judgement = judge_ends(gradients_off_by({0.1, 0.2}, kBFloat16Rounding));
  EXPECT_FALSE(judgement.leap || judgement.drift);
}

TEST(Ends, SteadyGrowthIsDrift) {
  const EndsJudgement judgement = judge_ends(gradients_off_by({0.02, 0.06, 0.2, 0.5, 0.9}, kBFloat16Rounding));
  EXPECT_FALSE(judgement.leap);
  EXPECT_EQ(judgement.drift, 3U);
}

TEST(Ends, ALossIsJudgedWithoutItsOps) {
  EXPECT_EQ(leap_step(judge_losses({2, 1.5, 1}, {2, 1.5, 1.01})), 2U);
  EXPECT_FALSE(judge_losses({2, 1.5, 1}, {2, 1.5, 1.000001}).leap);
}

TEST(Ends, LossesThatDriftToOtherValuesAreFarApart) {
  std::vector<double> drifting;
  for (double error = 1e-5; drifting.size() < 19; error *= 2) drifting.push_back(1 + error);
  const EndsJudgement judgement = judge_losses(std::vector<double>(19, 1), drifting);
  EXPECT_FALSE(judgement.leap);
  EXPECT_TRUE(judgement.far_apart);
}

TEST(Ends, ALossScaleThatIsSetByHandMayChange) {
  EXPECT_FALSE(judge_losses({2, 1}, {2 * 128, 1 * 64}, {128}).leap);
  EXPECT_EQ(leap_step(judge_losses({2, 1}, {2 * 128, 1 * 100}, {128})), 1U);
}

TEST(Ends, RanksAddTheirLossesOnlyWhereAllHaveOne) {
  const std::vector ranks{steps_with_losses({1, 2}), steps_with_losses({3}), steps_with_losses({})};
  const std::vector<StepSummary> whole = sum_losses(ranks);
  ASSERT_EQ(whole.size(), 1U);
  EXPECT_EQ(whole[0].loss, 4);
}

TEST(Tolerances, TheAllowedErrorGrowsWithInputsRoundingAndAmplification) {
  const double allowed = allowed_error(1e-3, kBFloat16Rounding, ErrorClass::kStable);
  EXPECT_GT(allowed, kBFloat16Rounding);
  EXPECT_GT(allowed_error(1e-2, kBFloat16Rounding, ErrorClass::kStable), allowed);
  EXPECT_LT(allowed_error(1e-3, kFloat32Rounding, ErrorClass::kStable), allowed);
  EXPECT_GT(allowed_error(1e-3, kBFloat16Rounding, ErrorClass::kAmplifying), allowed);
  EXPECT_EQ(allowed_error(0, rounding_of(DType::kInt64), ErrorClass::kAmplifying), 0);
}

TEST(Tolerances, AnOpIsAllowedWhatItsClassIs) {
  EXPECT_EQ(allowed_error_of_op(1e-3, meaning_of("aten::mul.Tensor")), allowed_error(1e-3, 0, ErrorClass::kStable));
  EXPECT_EQ(allowed_error_of_op(1e-3, meaning_of("aten::exp")), allowed_error(1e-3, 0, ErrorClass::kAmplifying));
  EXPECT_EQ(allowed_error_of_op(1, meaning_of("aten::exp")), kMostError);
}

TEST(Tolerances, AnAnchorsErrorCannotGrowWithoutEnd) {
  const double rounding = rounding_of(DType::kBFloat16);
  double error = 0;
  for (int anchor = 0; anchor < 20; ++anchor)
    error = allowed_error_of_anchor(error, rounding, ErrorClass::kAmplifying, 0);
  EXPECT_EQ(error, kUnrelated);
  EXPECT_GT(allowed_error_of_anchor(0, rounding, ErrorClass::kStable, 1),
            allowed_error_of_anchor(0, rounding, ErrorClass::kStable, 64));
}

TEST(Tolerances, Tf32CountsOnlyForProductsOnADeviceThatMayUseIt) {
  const auto rounding = [](const std::string& op, const std::string& device, Tf32 allowed) {
    SyntheticRun run;
    run.op("aten::" + op, {}, {1}, {1});
    Trace& trace = run.trace();
    trace.texts.at(trace.layouts.back().device).bytes = device;
    return hidden_rounding(*run.finish(), allowed);
  };
  EXPECT_EQ(rounding("mm", "cuda:0", {.in_matmul = true}), rounding_of(DType::kFloat16));
  EXPECT_EQ(rounding("convolution", "cuda:0", {.in_cudnn = true}), rounding_of(DType::kFloat16));
  EXPECT_EQ(rounding("addmm", "cuda:0", {.in_cudnn = true}), 0);
  EXPECT_EQ(rounding("mm", "cpu", {true, true}), 0);
  EXPECT_EQ(rounding("exp", "cuda:0", {true, true}), 0);
}

TEST(Tolerances, StatisticsMustAgreeInHalfOfTheirDigits) {
  EXPECT_NEAR(allowed_error_of_statistics(0, rounding_of(DType::kFloat32), false), 2.4e-4, 1e-5);
  EXPECT_NEAR(allowed_error_of_statistics(0, rounding_of(DType::kBFloat16), false), 0.06, 0.005);
  EXPECT_NEAR(allowed_error_of_statistics(0, rounding_of(DType::kBFloat16), true), 0.19, 0.005);
  EXPECT_DOUBLE_EQ(allowed_error_of_statistics(0.01, rounding_of(DType::kFloat32), false), 0.1);
  EXPECT_LT(allowed_error_of_statistics(1, rounding_of(DType::kFloat32), false), 1);
}

}  // namespace
}  // namespace opscope::synthetic
