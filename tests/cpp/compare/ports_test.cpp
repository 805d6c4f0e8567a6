// Two programs with other names, other ops and other layouts of their weights.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/compare/align/named_pairs.h"
#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

using testing::ElementsAre;
using testing::Field;

constexpr std::int64_t kWidth = 16;
constexpr int kLayers = 4;
constexpr int kFaultyLayer = 2;

Numbers weight_of(int layer) {
  Numbers numbers = random_numbers({kWidth, kWidth}, 100 + static_cast<std::uint64_t>(layer));
  for (float& number : numbers) number *= 0.4F;
  return numbers;
}

Numbers transposed(const Numbers& square) {
  Numbers numbers(square.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = square[i % kWidth * kWidth + i / kWidth];
  return numbers;
}

Numbers rounded_to(const Numbers& exact, float unit) {
  Numbers numbers = exact;
  for (float& number : numbers) number = std::round(number / unit) * unit;
  return numbers;
}

SharedTrace original() {
  SyntheticRun run;
  run.module("model", [&] {
    Tensor x = run.input({12, kWidth}, 0);
    for (int layer = 0; layer < kLayers; ++layer) {
      x = run.module("layers." + std::to_string(layer), [&] {
        const Tensor hidden = run.module(
            "mix", [&] { return run.matmul(x, run.parameter("weight", {kWidth, kWidth}, weight_of(layer))); });
        return run.add(x, run.module("act", [&] { return run.tanh(hidden); }));
      });
    }
    return x;
  });
  return run.finish();
}

struct Ported {
  DType dtype = DType::kFloat32;
  std::function<Numbers(int layer)> weight = weight_of;
  double faulty_gain = 1;

  // tanh(x) is 2 sigmoid(2 x) - 1.
  SharedTrace recording() const {
    SyntheticRun run(dtype);
    run.module("net", [&] {
      Tensor x = run.input({12, kWidth}, 0);
      for (int layer = 0; layer < kLayers; ++layer) {
        const std::string block = "block" + std::to_string(layer);
        const Tensor hidden = run.module(
            block + ".dense", [&] { return run.matmul(x, run.parameter("kernel", {kWidth, kWidth}, weight(layer))); });
        const Tensor branch = run.module(block + ".squash", [&] {
          const Tensor doubled = run.mul(hidden, layer == kFaultyLayer ? 2 * faulty_gain : 2);
          const Numbers numbers = mapped(doubled, [](double own, std::size_t) { return 1 / (1 + std::exp(-own)); });
          return run.add(run.div(run.op("aten::sigmoid", {doubled}, doubled->shape, numbers), 0.5), -1);
        });
        x = run.module(block, [&] { return run.add(x, branch); });
      }
      return x;
    });
    return run.finish();
  }
};

using PortInPrecision = testing::TestWithParam<DType>;
INSTANTIATE_TEST_SUITE_P(Ports, PortInPrecision, testing::Values(DType::kFloat32, DType::kBFloat16),
                         [](const auto& test) { return std::string(traits(test.param).name); });

TEST_P(PortInPrecision, ARightOneAgrees) {
  const Comparison result = compared(original(), Ported{GetParam()}.recording());
  EXPECT_EQ(result.verdict, Verdict::kWithinRounding);
  EXPECT_TRUE(result.programs_differ);
  EXPECT_LT(result.ends.readings.at(EndKind::kOutput).difference.error, 0.02);
}

TEST_P(PortInPrecision, AFaultIsPlacedBetweenTwoModules) {
  const Comparison result = compared(original(), Ported{.dtype = GetParam(), .faulty_gain = 3}.recording());
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(result.findings[0].op.module, "net.block2.squash");
  const ForwardPass pass = result.forward.value_or(ForwardPass{});
  const std::size_t apart = pass.first_apart.value_or(0);
  EXPECT_EQ(pass.modules.at(apart).reference_module, "model.layers.2.act");
  EXPECT_EQ(pass.modules.at(apart - 1).reference_module, "model.layers.2.mix");
}

TEST_P(PortInPrecision, AWronglyConvertedWeightIsNamed) {
  const auto found_with = [&](const Numbers& faulty) {
    const auto weight = [&](int layer) { return layer == kFaultyLayer ? faulty : weight_of(layer); };
    const auto found = compared(original(), Ported{GetParam(), weight}.recording()).findings.at(0).as<Divergence>();
    EXPECT_EQ(found.name, "net.block2.dense.kernel");
    return found.cause;
  };
  EXPECT_EQ(found_with(transposed(weight_of(kFaultyLayer))), DivergenceCause::kWeightOrder);
  EXPECT_EQ(found_with(weight_of(99)), DivergenceCause::kOtherWeight);
}

TEST_P(PortInPrecision, TheQuantizedLayerThatStandsOutIsNamed) {
  const auto weight = [](int layer) { return rounded_to(weight_of(layer), layer == kFaultyLayer ? 0.2F : 0.02F); };
  const Finding found = compared(original(), Ported{GetParam(), weight}.recording()).findings.at(0);
  EXPECT_EQ(found.op.module, "net.block2.dense");
  EXPECT_EQ(found.as<Divergence>().cause, DivergenceCause::kQuantized);
  EXPECT_GT(found.as<Divergence>().number, 5);
}

// A run that only reads these weights.
SharedTrace reader_of(const std::vector<Numbers>& weights) {
  SyntheticRun run;
  for (const Numbers& numbers : weights) {
    const auto columns = static_cast<std::int64_t>(numbers.size()) / kWidth;
    const std::string name = "w" + std::to_string(weights.size()) + std::to_string(run.parameters().size());
    run.module(name, [&] {
      return run.matmul(run.input({2, kWidth}, 0), run.parameter("weight", {kWidth, columns}, numbers));
    });
  }
  return run.finish();
}

TEST(PairWeights, ByValueWhateverTheirNamesOrderOrLayout) {
  Numbers fused = weight_of(0);
  for (const float number : weight_of(1)) fused.push_back(number);
  const SharedTrace theirs = reader_of({weight_of(0), weight_of(1), weight_of(2), weight_of(3)});
  const SharedTrace ours = reader_of({weight_of(3), fused, transposed(weight_of(2))});
  const NamedPairs pairs(RunIndex{*theirs}, RunIndex{*ours});
  EXPECT_EQ(pairs.partner(0), 3);
  EXPECT_THAT(pairs.of_candidate(1), testing::Pointee(Field(&NamedPair::reference, ElementsAre(0, 1))));
  EXPECT_THAT(pairs.of_candidate(2), testing::Pointee(Field(&NamedPair::reference, ElementsAre(2))));
  EXPECT_EQ(pairs.partner(2), std::nullopt) << "its elements are in another order";
}

}  // namespace
}  // namespace opscope::synthetic
