#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr DType kHalf = DType::kFloat16;
constexpr Phase kBackward = Phase::kBackward;
constexpr Phase kOptimizer = Phase::kOptimizer;

std::vector<std::string> places_of(const std::vector<Finding>& findings) {
  std::vector<std::string> places;
  places.reserve(findings.size());
  for (const Finding& finding : findings)
    places.push_back(finding.op.name + (finding.op.module.empty() ? "" : " in " + finding.op.module));
  return places;
}

using BlameInPrecision = testing::TestWithParam<DType>;
INSTANTIATE_TEST_SUITE_P(Blame, BlameInPrecision, testing::Values(DType::kFloat32, kHalf, DType::kBFloat16),
                         [](const auto& test) { return std::string(traits(test.param).name); });

TEST_P(BlameInPrecision, ARewriteThatAgreesIsNoFinding) {
  const auto rewritten = [](SyntheticRun& run, const Tensor& x) { return run.div(run.tanh(x), 2); };
  const Comparison result =
      compared(Toy{}.recording(), Toy{.dtype = GetParam(), .activation = rewritten, .loss_scale = 128}.recording());
  EXPECT_EQ(result.verdict, Verdict::kWithinRounding);
  EXPECT_FALSE(result.ends.finding);
  EXPECT_THAT(result.loss_scales, ElementsAre(128));
}

TEST_P(BlameInPrecision, ADifferingArgumentIsBlamedHoweverSmallItsEffect) {
  const Comparison result = compared(Toy{.activation = scaled_by(0.5)}.recording(),
                                     Toy{.dtype = GetParam(), .activation = scaled_by(0.505)}.recording());
  EXPECT_THAT(places_of(result.findings), ElementsAre("aten::mul.Tensor in blocks.1"));
}

TEST_P(BlameInPrecision, OtherOpsWithAnotherResultAreBlamed) {
  const auto other = [](SyntheticRun& run, const Tensor& x) { return run.mul(run.relu(x), 0.5); };
  const Comparison result = compared(Toy{}.recording(), Toy{.dtype = GetParam(), .activation = other}.recording());
  EXPECT_THAT(places_of(result.findings), ElementsAre("aten::relu in blocks.1"));
}

TEST_P(BlameInPrecision, ADumpAgreesWithADumpOrARecording) {
  const SharedTrace candidate = Toy{.dtype = GetParam()}.dump();
  EXPECT_EQ(compared(Toy{}.dump(), candidate).verdict, Verdict::kWithinRounding);
  EXPECT_EQ(compared(Toy{}.recording(), candidate).verdict, Verdict::kWithinRounding);
}

TEST_P(BlameInPrecision, InADumpTheFirstOutputThatIsOffIsBlamed) {
  const SharedTrace candidate = Toy{.dtype = GetParam(), .activation = scaled_by(0.7)}.dump();
  for (const SharedTrace& reference : {Toy{}.dump(), Toy{}.recording()}) {
    const Comparison result = compared(reference, candidate);
    ASSERT_THAT(places_of(result.findings), ElementsAre("aten::mul.Tensor"));
    EXPECT_EQ(result.findings[0].op.id, 8);
  }
}

TEST(Blame, ARerunIsIdentical) {
  EXPECT_EQ(compared(Toy{}.recording(), Toy{}.recording()).verdict, Verdict::kIdentical);
}

TEST(Blame, AnErrorThatDiesOutIsHarmless) {
  const auto program = [](bool is_shifted) {
    SyntheticRun run;
    const Tensor x = run.tanh(run.input({8, 16}, 0));
    const Tensor negative = run.add(is_shifted ? run.div(x, 2) : x, -5);
    run.backward(run.mean_square(run.linear("head", run.add(x, run.relu(negative)), 4)));
    run.sgd();
    return run.finish();
  };
  const Comparison result = compared(program(false), program(true));
  EXPECT_EQ(result.verdict, Verdict::kWithinRounding);
  EXPECT_THAT(places_of(result.harmless), ElementsAre("aten::div.Tensor"));
}

TEST(BlameDumps, EqualOnesAreNeverIdenticalAndExactFindsAnyDifference) {
  const SharedTrace run = dump_of({{"abs", 1}, {"abs", 2}, {"abs", 3}});
  const Comparison same = compared(run, run, {.exact = true});
  EXPECT_EQ(same.verdict, Verdict::kWithinRounding);
  EXPECT_EQ(same.paired_ops, 3U);
  EXPECT_TRUE(same.ranks.empty());

  const SharedTrace close = dump_of({{"abs", 1}, {"abs", 2.000001}, {"abs", 3.000001}});
  EXPECT_EQ(compared(run, close).verdict, Verdict::kWithinRounding);
  const Comparison exact = compared(run, close, {.exact = true});
  ASSERT_EQ(exact.findings.size(), 1U);
  EXPECT_EQ(exact.findings[0].op.id, 2U);
  EXPECT_EQ(exact.findings[0].as<Divergence>().consequence_count, 1U);
}

TEST(BlameDumps, AnAcceleratorMayMultiplyInFewerDigits) {
  const SharedTrace reference = dump_of({{"matmul"}});
  EXPECT_EQ(compared(reference, dump_of({{"matmul", 1.002}})).verdict, Verdict::kDiverges);
  EXPECT_EQ(compared(reference, dump_of({{.op = "matmul", .size = 1.002, .device = "gpu:0"}})).verdict,
            Verdict::kWithinRounding);
}

TEST(BlameDumps, ACancellingGradientIsExcusedAndSoIsItsNorm) {
  const auto step = [](DType dtype, double left, double norm) {
    return dump_of({{"matmul_grad", 1, kBackward, dtype}, {"add_grad", left, kBackward}, {"squared_l2_norm", norm}});
  };
  const SharedTrace reference = step(DType::kFloat32, 1e-8, 1e-16);
  const Comparison result = compared(reference, step(kHalf, 1e-3, 1e-6));
  EXPECT_THAT(places_of(result.findings), IsEmpty());
  EXPECT_THAT(places_of(result.harmless), ElementsAre("add_grad", "squared_l2_norm"));
  EXPECT_THAT(places_of(compared(reference, step(kHalf, 1e-3, 0.5)).findings), ElementsAre("squared_l2_norm"));
}

TEST(BlameDumps, AFewUpdatesThatDifferAreExcused) {
  const auto updates = [](std::size_t differing) {
    std::vector<Logged> lines(30, {"adam_", 1, kOptimizer});
    for (std::size_t i = 0; i < differing; ++i) lines[i].size = 2;
    return dump_of(lines);
  };
  EXPECT_EQ(compared(updates(0), updates(2)).verdict, Verdict::kWithinRounding);
  EXPECT_EQ(compared(updates(0), updates(10)).verdict, Verdict::kDiverges);
}

TEST(BlameDumps, ClippingMaySeeTheLossScaleSquaredOrInverted) {
  const auto step = [](DType dtype, double scale) {
    return dump_of(
        {{"matmul_grad", scale, kBackward, dtype}, {"squared_l2_norm", scale * scale}, {"divide", 1 / scale}});
  };
  EXPECT_EQ(compared(step(DType::kFloat32, 1), step(kHalf, 64)).verdict, Verdict::kWithinRounding);
}

}  // namespace
}  // namespace opscope::synthetic
