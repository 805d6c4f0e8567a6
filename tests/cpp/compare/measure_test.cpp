#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <limits>

#include "analysis/compare/measure/arguments.h"
#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/exact_difference.h"
#include "analysis/compare/measure/loss_scale.h"
#include "compare/toy_model.h"
#include "scratch_folder.h"

namespace opscope::synthetic {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();

Numbers sample(double factor = 1, double noise = 0) {
  Numbers numbers = random_numbers({1024}, 1);
  const Numbers other = random_numbers({1024}, 2);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = static_cast<float>(factor * (numbers[i] + noise * other[i]));
  return numbers;
}

Numbers masked(Numbers numbers, float mask) {
  std::fill_n(numbers.begin(), 100, mask);
  return numbers;
}

SharedTrace holding(const Numbers& numbers, bool is_dump, DType dtype = DType::kFloat32) {
  SyntheticRun run(dtype);
  run.op("aten::abs", {}, {std::ssize(numbers)}, numbers);
  return is_dump ? run.finish_as_dump() : run.finish();
}

Difference between(const SharedTrace& a, const SharedTrace& b, double loss_scale = 1) {
  const auto difference = measure_least_difference(*a, a->values.front(), *b, b->values.front(), loss_scale);
  EXPECT_TRUE(difference);
  return difference.value_or(Difference{});
}

TEST(Distance, ASketchEstimatesTheL2Error) {
  const SharedTrace reference = holding(sample(), false);
  EXPECT_TRUE(between(reference, holding(sample(), false)).is_identical);
  EXPECT_NEAR(between(reference, holding(sample(1, 0.01), false)).error, 0.01, 0.003);
  const Difference rounded = between(reference, holding(sample(), false, DType::kBFloat16));
  EXPECT_NEAR(rounded.error, rounded.rounding, rounded.rounding / 2);
}

TEST(Distance, OnlyASketchSeesAnotherOrder) {
  Numbers reversed = sample();
  std::ranges::reverse(reversed);
  EXPECT_GT(between(holding(sample(), false), holding(reversed, false)).error, 0.9);
  const Difference of_dump = between(holding(sample(), false), holding(reversed, true));
  EXPECT_LT(of_dump.error, 1e-6);
  EXPECT_TRUE(of_dump.is_partial && !of_dump.is_identical);
}

TEST(Distance, WithoutASketchTheExtremesCount) {
  Numbers outlier = sample();
  outlier[0] = 2;
  const SharedTrace reference = holding(sample(), true);
  const SharedTrace candidate = holding(outlier, true);
  EXPECT_NEAR(between(reference, candidate).error, 0.5, 0.01);
  EXPECT_FALSE(measure_difference(*reference, reference->values[0], *candidate, candidate->values[0], 1));
}

TEST(Distance, OtherSizesHaveNone) {
  const SharedTrace a = holding({1, 2}, false);
  const SharedTrace b = holding({1, 2, 3}, false);
  EXPECT_FALSE(measure_least_difference(*a, a->values[0], *b, b->values[0], 1));
}

// The parameter says whether they are dumps.
using AnyDistance = testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(Measure, AnyDistance, testing::Bool());

TEST_P(AnyDistance, MasksOfOtherSizesAgree) {
  const Difference difference = between(holding(masked(sample(), kLowest), GetParam()),
                                        holding(masked(sample(), -65504), GetParam(), DType::kFloat16));
  EXPECT_LT(difference.error, 1e-3);
  EXPECT_TRUE(difference.is_partial);
  EXPECT_GT(between(holding(masked(sample(), kLowest), GetParam()), holding(sample(), GetParam())).error, 0.9);
}

TEST_P(AnyDistance, ALossScaleIsTakenOutOnlyWhereItIsIn) {
  const SharedTrace reference = holding(sample(), GetParam());
  const Difference scaled = between(reference, holding(sample(1024), GetParam()), 1024);
  EXPECT_EQ(std::pair(scaled.scale, scaled.error), std::pair(1024.0, 0.0));
  EXPECT_EQ(between(reference, holding(sample(1, 0.01), GetParam()), 1024).scale, 1);
  EXPECT_EQ(between(reference, holding(sample(-1024), GetParam()), 1024).scale, 1024);
}

TEST_P(AnyDistance, ANanInOneIsAWholeError) {
  const SharedTrace flawed = holding(masked(sample(), std::nanf("")), GetParam());
  const Difference difference = between(holding(sample(), GetParam()), flawed);
  EXPECT_TRUE(difference.differs_in_nonfinite);
  EXPECT_GE(difference.error, 1);
  EXPECT_EQ(between(flawed, flawed).error, 0);
}

TEST(LossScale, IsAFactorThatTheStepTakesOutAgain) {
  const auto scale_of = [](const SharedTrace& candidate) {
    return relative_loss_scale(RunIndex(*Toy{}.recording()), RunIndex(*candidate), 0, {});
  };
  EXPECT_EQ(scale_of(Toy{.loss_scale = 128}.recording()), 128);
  SyntheticRun run;
  run.backward(run.mul(run.mean_square(run.linear("head", run.input({4, 4}, 0), 4)), 128));
  run.sgd();
  EXPECT_EQ(scale_of(run.finish()), 1);
}

TEST(LossScale, ARatioIsOneOnlyIfItIsRound) {
  EXPECT_EQ(nearest_loss_scale(1020), 1024);
  EXPECT_EQ(nearest_loss_scale(1001), 1000);
  EXPECT_EQ(nearest_loss_scale(1 / 65000.0), 1 / 65536.0);
  EXPECT_EQ(nearest_loss_scale(3), 1);
}

TEST(Arguments, OtherSpellingsAreNoDifference) {
  const auto count = [](const Argument& a, const Argument& b) {
    SyntheticRun run;
    const Tensor x = run.input({2, 3, 4}, 0);
    for (const Argument& argument : {a, b}) run.op("aten::cumsum", {x}, x->shape, x->numbers, {argument});
    const SharedTrace trace = run.finish();
    const RunIndex index(*trace);
    return differing_arguments(index, index.instances()[0], index, index.instances()[1], 1, 0).size();
  };
  EXPECT_EQ(count({"other", 0, ScalarKind::kInteger}, {"other", 0}), 0);
  EXPECT_EQ(count({"dim", -1, ScalarKind::kInteger}, {"dim", 2, ScalarKind::kInteger}), 0);
  EXPECT_EQ(count({"dim", -2, ScalarKind::kInteger}, {"dim", 2, ScalarKind::kInteger}), 1);
}

WholeTensor doubles(const std::vector<double>& numbers) {
  return {"x",
          1,
          DType::kFloat64,
          {std::ssize(numbers)},
          std::string(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double))};
}

TEST(ExactDifference, NeitherHugeNumbersNorFlawsSpoilIt) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  const ExactDifference difference = measure_exactly(doubles({3e300, 0, -kInf, 1, std::nan("")}),
                                                     doubles({6e300, 8e300, -kInf, kInf, std::nan("")}), 2)
                                         .value_or(ExactDifference{});
  EXPECT_DOUBLE_EQ(difference.error, 0.8);
  EXPECT_DOUBLE_EQ(difference.cosine, 0.6);
  EXPECT_EQ(difference.differing, 2);
  EXPECT_EQ(difference.worst_index, std::vector<std::int64_t>{3});
  EXPECT_FALSE(measure_exactly(doubles({1}), doubles({1, 1}), 1));
}

TEST(SavedTensors, AFileDamagedAtAnyByteIsReadOrPassedOver) {
  const ScratchFolder folder;
  const WholeTensor tensor = doubles({1, 2, 3});
  save_tensors(folder.path(), 5, "aten::add.Tensor", {&tensor, 1});
  const auto file = folder.path() / "tensors/00000005-add.safetensors";
  std::vector<std::string> warnings;
  EXPECT_EQ(SavedTensors(folder.path(), warnings).load(1).bytes, tensor.bytes);

  std::ifstream stream(file, std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(stream), {});
  for (std::size_t at = 0; at < whole.size(); ++at) {
    for (const std::string& bytes : {whole.substr(0, at), std::string(whole).replace(at, 1, "9")}) {
      std::ofstream(file, std::ios::binary) << bytes;
      warnings.clear();
      const SavedTensors saved(folder.path(), warnings);
      EXPECT_NE(saved.empty(), warnings.empty()) << at;
      if (saved.contains(1)) {
        EXPECT_EQ(saved.load(1).bytes.size(), tensor.bytes.size()) << at;
      }
    }
  }
}

}  // namespace
}  // namespace opscope::synthetic
