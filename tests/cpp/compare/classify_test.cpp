#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

using testing::_;
using testing::Contains;
using testing::FieldsAre;
using testing::Not;

Divergence first_of(const SharedTrace& reference, const SharedTrace& candidate, const CompareOptions& options = {}) {
  return compared(reference, candidate, options).findings.at(0).as<Divergence>();
}

TEST(Classify, AnArgumentIsShownWithBothValues) {
  const Divergence found =
      first_of(Toy{.activation = scaled_by(0.5)}.recording(), Toy{.activation = scaled_by(0.6)}.recording());
  EXPECT_EQ(found.cause, DivergenceCause::kArgument);
  EXPECT_THAT(found.contrasts, Contains(FieldsAre("argument other", "0.5", "0.6")));
}

TEST(Classify, OtherOpsAreListed) {
  const auto other = [](SyntheticRun& run, const Tensor& x) { return run.mul(run.relu(x), 0.5); };
  const Divergence found = first_of(Toy{}.recording(), Toy{.activation = other}.recording());
  EXPECT_EQ(found.cause, DivergenceCause::kComputation);
  EXPECT_THAT(found.contrasts, Contains(FieldsAre("other ops", "tanh", "relu")));
}

TEST(Classify, DataAndOptimizersHaveCausesOfTheirOwn) {
  EXPECT_EQ(first_of(Toy{}.recording(), Toy{.first_batch = 5}.recording()).cause, DivergenceCause::kData);
  const Divergence setting = first_of(Toy{}.recording(), Toy{.lr = 0.02}.recording());
  EXPECT_EQ(setting.cause, DivergenceCause::kOptimizerSetting);
  EXPECT_THAT(setting.contrasts, Contains(FieldsAre("lr", "0.01", "0.02")));
}

TEST(ClassifyDumps, TheStatisticsSuggestTheCause) {
  const auto cause = [](const Logged& reference, const Logged& candidate) {
    return first_of(dump_of({reference}), dump_of({candidate})).cause;
  };
  EXPECT_EQ(cause({"exp", 1}, {"exp", 2}), DivergenceCause::kStatistics);
  EXPECT_EQ(cause({"gaussian", 1}, {"gaussian", 2}), DivergenceCause::kRandomDraws);
  EXPECT_EQ(cause({"exp", 1e-9}, {"exp", 0, Phase::kForward, DType::kFloat16}), DivergenceCause::kFloat16Underflow);
  EXPECT_EQ(cause({"exp", 1e5}, {"exp", HUGE_VAL, Phase::kForward, DType::kFloat16}),
            DivergenceCause::kFloat16Overflow);
  EXPECT_EQ(cause({"exp", 1}, {"exp", HUGE_VAL}), DivergenceCause::kNonFiniteInCandidate);
  EXPECT_EQ(cause({"exp", HUGE_VAL}, {"exp", 1}), DivergenceCause::kNonFiniteInReference);
}

TEST(ClassifyDumps, AnInputThatDiffersAlreadyIsNamed) {
  const auto with_input = [](double size) {
    TraceBuilder builder("synthetic", "", 0);
    const std::int64_t shape[] = {4};
    const ImportedTensor tensor{"", DType::kFloat32, "cpu", shape, Digest{.count = 4, .max = size}};
    const Port inputs[] = {{builder.add_value(tensor, false)}};
    const Port outputs[] = {{builder.add_value(tensor, true)}};
    const TextId slots[] = {builder.text("x")};
    builder.add_op({.type = builder.op_type("abs", slots), .inputs = inputs, .outputs = outputs});
    return std::make_shared<const Trace>(std::move(builder).finish());
  };
  const Divergence found = first_of(with_input(1), with_input(2));
  EXPECT_EQ(found.cause, DivergenceCause::kInput);
  EXPECT_THAT(found.contrasts, Contains(FieldsAre("input x", "0 to 1, mean 0", "0 to 2, mean 0")));
}

TEST(ClassifyDumps, NumbersThatPrintAlikeAreNotContrasted) {
  const Divergence found = first_of(dump_of({{"abs", 1}}), dump_of({{"abs", 1.000001}}), {.exact = true});
  EXPECT_THAT(found.contrasts, Not(Contains(FieldsAre("output", _, _))));
}

}  // namespace
}  // namespace opscope::synthetic
