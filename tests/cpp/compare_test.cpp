#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <limits>
#include <random>

#include "analysis/compare/align/sequence_diff.h"
#include "analysis/compare/measure/exact_difference.h"
#include "scratch_folder.h"

namespace opscope {
namespace {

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
}  // namespace opscope
