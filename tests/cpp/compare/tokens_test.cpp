// One model that is given the same tokens in other places.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ranges>

#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

using testing::FieldsAre;
using testing::Optional;

using Tokens = std::vector<int>;
constexpr int kPad = 0;

Tokens first_text() { return {5, 9, 2, 7, 11, 3, 8}; }
Tokens second_text() { return {4, 12, 6, 10}; }

// Its one layer adds to each token the mean of those that it may see.
class Decoder {
 public:
  // Whether the token at one place of a row sees that at an earlier one, or itself.
  using Mask = std::function<bool(std::size_t row, std::size_t query, std::size_t key)>;

  static bool sees_all(std::size_t /*row*/, std::size_t /*query*/, std::size_t /*key*/) { return true; }

  // With `continues`, the rows go on from those of the last call.
  Decoder& read(const std::vector<Tokens>& rows, const Mask& sees = sees_all, bool continues = false) {
    if (!continues) cache_.assign(rows.size(), {});
    run_.module("model", [&] {
      const Tensor x = run_.module("embed", [&] { return embed(rows); });
      const Tensor mixed = run_.module("attention", [&] { return attend(x, sees); });
      return run_.linear("head", run_.add(x, mixed), 24);
    });
    return *this;
  }

  SharedTrace finish() { return run_.finish(); }

 private:
  static constexpr std::size_t kWidth = 32;

  Tensor embed(const std::vector<Tokens>& rows) {
    const Tensor table = run_.parameter("weight", {16, kWidth});
    Numbers ids;
    Numbers numbers;
    for (const int token : rows | std::views::join) {
      ids.push_back(static_cast<float>(token));
      std::ranges::copy(std::span(table->numbers).subspan(static_cast<std::size_t>(token) * kWidth, kWidth),
                        std::back_inserter(numbers));
    }
    const Shape shape{std::ssize(rows), std::ssize(rows.front())};
    return run_.op("aten::embedding", {table, run_.tensor(shape, ids, DType::kInt64)}, {shape[0], shape[1], kWidth},
                   numbers);
  }

  Tensor attend(const Tensor& x, const Mask& sees) {
    Numbers means(x->numbers.size());
    for (std::size_t at = 0; at < means.size(); at += kWidth) {
      const std::size_t row = at * cache_.size() / means.size();
      std::vector<Numbers>& keys = cache_[row];
      keys.emplace_back(&x->numbers[at], &x->numbers[at] + kWidth);
      float count = 0;
      for (std::size_t key = 0; key < keys.size(); ++key) {
        if (!sees(row, keys.size() - 1, key)) continue;
        ++count;
        for (std::size_t i = 0; i < kWidth; ++i) means[at + i] += (keys[key][i] - means[at + i]) / count;
      }
    }
    return run_.op("aten::cumsum", {x}, x->shape, means);
  }

  SyntheticRun run_;
  std::vector<std::vector<Numbers>> cache_;
};

Comparison against_separate(Decoder& candidate) {
  return compared(Decoder().read({first_text()}).read({second_text()}).finish(), candidate.finish());
}

TokenCounts counts_of(const Comparison& result) { return result.forward.value_or(ForwardPass{}).tokens; }

std::optional<TokenPlace> first_wrong_token(const Comparison& result) {
  EXPECT_EQ(result.findings.at(0).op.module, "model.attention");
  return result.findings.at(0).as<Divergence>().token;
}

TEST(Tokens, PaddingIsNoDifferenceUnlessItIsSeen) {
  Tokens padded(3, kPad);
  for (const int token : second_text()) padded.push_back(token);
  const auto masked = [](std::size_t row, std::size_t /*query*/, std::size_t key) { return row == 0 || key >= 3; };
  const Comparison right = against_separate(Decoder().read({first_text(), padded}, masked));
  EXPECT_EQ(right.verdict, Verdict::kWithinRounding);
  EXPECT_THAT(counts_of(right), FieldsAre(11, 3, 0, 0, 0));
  EXPECT_THAT(first_wrong_token(against_separate(Decoder().read({first_text(), padded}))), Optional(FieldsAre(1, 0)));
}

TEST(Tokens, APackedTextMustNotSeeTheOneBefore) {
  Tokens packed = second_text();
  for (const int token : first_text()) packed.push_back(token);
  const auto masked = [](std::size_t /*row*/, std::size_t query, std::size_t key) { return (query < 4) == (key < 4); };
  EXPECT_EQ(against_separate(Decoder().read({packed}, masked)).verdict, Verdict::kWithinRounding);
  EXPECT_THAT(first_wrong_token(against_separate(Decoder().read({packed}))), Optional(FieldsAre(0, 0)));
}

Comparison decoded_against_whole(const Tokens& text, const Decoder::Mask& sees) {
  Decoder decoder;
  decoder.read({{text.begin(), text.begin() + 3}}, sees);
  for (const int token : text | std::views::drop(3)) decoder.read({{token}}, sees, true);
  return compared(Decoder().read({text}).finish(), decoder.finish());
}

bool sees_five(std::size_t /*row*/, std::size_t query, std::size_t key) { return query - key < 5; }

TEST(Tokens, DecodingIsHeldAgainstOnePass) {
  const Comparison right = decoded_against_whole(first_text(), Decoder::sees_all);
  EXPECT_EQ(right.verdict, Verdict::kWithinRounding);
  EXPECT_EQ(counts_of(right).paired, 7);
  EXPECT_THAT(first_wrong_token(decoded_against_whole(first_text(), sees_five)), Optional(FieldsAre(0, 5)));
}

TEST(Tokens, ARepeatedLastTokenIsNoPadding) {
  EXPECT_THAT(first_wrong_token(decoded_against_whole({5, 9, 2, 7, 3, 3, 3}, sees_five)), Optional(FieldsAre(0, 5)));
}

TEST(Tokens, OneThatIsFarOffDoesNotVanishAmongMany) {
  Tokens text(800);
  for (std::size_t at = 0; at < text.size(); ++at) text[at] = static_cast<int>(1 + at * at % 13);
  const auto blinds_last = [](std::size_t /*row*/, std::size_t query, std::size_t key) {
    return query != 799 || key == query;
  };
  const Comparison result = compared(Decoder().read({text}).finish(), Decoder().read({text}, blinds_last).finish());
  EXPECT_THAT(first_wrong_token(result), Optional(FieldsAre(0, 799)));
  EXPECT_GT(result.ends.readings.at(EndKind::kOutput).difference.error, 0.03) << "the root mean square is 1.3%";
}

TEST(Tokens, OtherTextsAreNoAgreement) {
  const Comparison result = against_separate(Decoder().read({first_text()}).read({{13, 14, 15}}));
  EXPECT_EQ(result.verdict, Verdict::kInconclusive);
  EXPECT_THAT(counts_of(result), FieldsAre(7, 0, 0, 4, 3));
}

// The same eight samples in each step, in this many parts.
SharedTrace accumulating(std::int64_t parts, double weight, bool clears) {
  SyntheticRun run;
  const Numbers samples = random_numbers({8, 16}, 0);
  const std::int64_t size = std::ssize(samples) / parts;
  for (std::int64_t part = 0; part < parts; ++part) {
    for (const auto& [name, parameter] : run.parameters()) parameter->gradient = clears ? nullptr : parameter->gradient;
    const Tensor x = run.tensor({8 / parts, 16}, {samples.begin() + part * size, samples.begin() + (part + 1) * size});
    run.backward(run.mul(run.mean_square(run.linear("head", run.tanh(run.linear("up", x, 32)), 16)), weight));
  }
  run.sgd();
  return run.finish();
}

TEST(MicroBatches, TheirGradientsMustAddUpToThoseOfTheWhole) {
  const auto against_whole = [](const SharedTrace& candidate) {
    return compared(accumulating(1, 1, false), candidate);
  };
  EXPECT_EQ(against_whole(accumulating(2, 0.5, false)).verdict, Verdict::kWithinRounding);
  const auto undivided = against_whole(accumulating(2, 1, false)).findings.at(0).as<Divergence>();
  EXPECT_EQ(undivided.cause, DivergenceCause::kAllGradientsScaled);
  EXPECT_NEAR(undivided.number, 2, 1e-3);
  EXPECT_EQ(against_whole(accumulating(2, 0.5, true)).findings.at(0).as<Divergence>().cause,
            DivergenceCause::kGradientsCleared);
}

}  // namespace
}  // namespace opscope::synthetic
