#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "analysis/compare/align/alignment.h"
#include "analysis/compare/align/dump_pairs.h"
#include "analysis/compare/align/sequence_diff.h"
#include "compare/toy_model.h"

namespace opscope::synthetic {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

using Keys = std::vector<std::uint64_t>;

std::size_t longest_common_length(const Keys& a, const Keys& b) {
  std::vector<std::size_t> row(b.size() + 1);
  for (const std::uint64_t key : a) {
    const std::vector<std::size_t> above = row;
    for (std::size_t j = 0; j < b.size(); ++j) row[j + 1] = key == b[j] ? above[j] + 1 : std::max(row[j], above[j + 1]);
  }
  return row.back();
}

std::size_t checked_length(const Keys& a, const Keys& b) {
  const std::vector<Match> matches = common_subsequence(a, b);
  Match next{0, 0};
  for (const Match match : matches) {
    EXPECT_TRUE(match.a >= next.a && match.b >= next.b && a.at(match.a) == b.at(match.b));
    next = {match.a + 1, match.b + 1};
  }
  return matches.size();
}

TEST(SequenceDiff, IsTheLongestForShortLists) {
  std::mt19937 random(1);
  const auto keys = [&] {
    Keys list(random() % 40);
    for (std::uint64_t& key : list) key = random() % 5;
    return list;
  };
  for (int trial = 0; trial < 300; ++trial) {
    const Keys a = keys();
    const Keys b = keys();
    EXPECT_EQ(checked_length(a, b), longest_common_length(a, b));
  }
}

TEST(SequenceDiff, KeepsInStepThroughALongLoopWithEdits) {
  std::mt19937 random(2);
  Keys a;
  Keys b;
  std::size_t common = 0;
  for (std::uint64_t i = 0; i < 200'000; ++i) {
    const auto edit = random() % 200;
    a.push_back(i % 37);
    if (edit == 0) b.push_back(100 + i);
    if (edit == 1) continue;
    b.push_back(i % 37);
    ++common;
  }
  EXPECT_GT(checked_length(a, b), common * 99 / 100);
}

// The candidate's forward ops of the first step that are left without a partner.
std::vector<std::string> unpaired(const Toy& toy) {
  const SharedTrace theirs = Toy{}.recording();
  const SharedTrace ours = toy.recording();
  RunIndex reference(*theirs);
  RunIndex candidate(*ours);
  EXPECT_TRUE(OpAligner(reference, candidate).align(reference.steps().at(0), candidate.steps().at(0)));
  std::vector<std::string> names;
  for (const OpInstance& instance : candidate.instances_of(candidate.steps().at(0))) {
    if (instance.partner != kNoInstance) {
      EXPECT_EQ(theirs->name(*reference.instances()[instance.partner].op), ours->name(*instance.op));
    } else if (instance.op->phase == Phase::kForward) {
      names.emplace_back(ours->name(*instance.op));
    }
  }
  return names;
}

TEST(AlignOps, RenamedModulesAndMovedLinesPair) {
  EXPECT_THAT(unpaired({.activation = scaled_by(0.5), .blocks = "layers"}), IsEmpty());
}

TEST(AlignOps, CastsAndOtherOpsDoNot) {
  const auto rewritten = [](SyntheticRun& run, const Tensor& x) {
    return run.div(run.tanh(run.cast(x, DType::kFloat16)), 2);
  };
  EXPECT_THAT(unpaired({.activation = rewritten}), ElementsAre("aten::_to_copy", "aten::div.Tensor"));
}

TEST(AlignOps, AnItemOfAListHasItsOwnTensorsAndThoseOfAll) {
  const Port ports[] = {{1, 1, 0}, {2, 2, 0}, {3, 3, 0}, {4, 0, 1}, {5, 1, 2}, {6, 3, 2}};
  const auto values_of = [&](std::uint32_t item) {
    std::vector<ValueId> values;
    for_each_of({.item = item}, std::span<const Port>(ports), [&](const Port& port) { values.push_back(port.value); });
    return values;
  };
  EXPECT_THAT(values_of(0), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(values_of(2), ElementsAre(2, 4));
  EXPECT_THAT(values_of(3), ElementsAre(3, 4, 6));
}

// For each of the candidate's lines, the number of the reference's: 0 for none, and negative if it is uncertain.
std::vector<std::int64_t> partners_in(const std::vector<Logged>& reference, const std::vector<Logged>& candidate) {
  const SharedTrace traces[] = {dump_of(reference), dump_of(candidate)};
  const LoggedRun theirs(*traces[0]);
  const LoggedRun ours(*traces[1]);
  std::vector<std::int64_t> numbers;
  for (const auto& [output, is_certain] : pair_dumps(theirs, ours).partners)
    numbers.push_back(output == nullptr ? 0 : static_cast<std::int64_t>(output->op->id) * (is_certain ? 1 : -1));
  return numbers;
}

TEST(AlignDumps, CastsScalesAndOtherOpsArePassedOver) {
  EXPECT_THAT(partners_in({{"matmul"}, {"scale"}, {"relu"}, {"mean"}},
                          {{"cast"}, {"matmul"}, {"scale"}, {"gelu"}, {"mean"}, {"scale"}}),
              ElementsAre(0, 1, 2, 0, 4, 0));
}

TEST(AlignDumps, AnExtraCallLeavesItsLikeUncertain) {
  EXPECT_THAT(partners_in({{"add", 1}, {"add", 3}, {"mean"}}, {{"add", 9}, {"add", 1}, {"add", 3}, {"mean"}}),
              ElementsAre(0, -1, -2, 3));
}

TEST(AlignDumps, NamesPairInAnyOrder) {
  EXPECT_THAT(partners_in({{.op = "add", .tensor = "a"}, {.op = "add", .tensor = "b"}},
                          {{.op = "add", .tensor = "b.cast_fp16"}, {.op = "add", .tensor = "a"}}),
              ElementsAre(2, 1));
}

}  // namespace
}  // namespace opscope::synthetic
