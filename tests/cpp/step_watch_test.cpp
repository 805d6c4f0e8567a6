#include "record/step_watch.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <fstream>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "scratch_folder.h"
#include "trace/kept_step.h"

namespace opscope {
namespace {

std::optional<Alarm> take_step(StepWatch& watch, std::uint64_t step, double loss, double norm = 1) {
  const StepSummary figures{.step = step, .loss = loss, .gradient_norm = norm};
  watch.note_loss(step, loss);
  const auto alarm = watch.judge(figures, Sequel::kUpdate);
  watch.note_step(figures);
  return alarm;
}

std::vector<std::uint64_t> steps_kept(const std::map<std::uint64_t, double>& losses) {
  StepWatch watch;
  std::vector<std::uint64_t> kept;
  for (std::uint64_t step = 0; step < 200; ++step) {
    const auto alarm = take_step(watch, step, losses.contains(step) ? losses.at(step) : 1);
    if (alarm && alarm->bad.is_kept) kept.push_back(alarm->bad.step);
  }
  return kept;
}

TEST(StepWatch, KeepsTheFirstOfEachKindAndNothingAfterANan) {
  using Steps = std::vector<std::uint64_t>;
  EXPECT_EQ(steps_kept({{10, 50}, {60, 90}, {70, INFINITY}, {71, INFINITY}, {80, NAN}, {81, NAN}}),
            (Steps{10, 70, 80}));
  EXPECT_EQ(steps_kept({{10, NAN}, {60, 90}}), Steps{10});
}

TEST(StepWatch, NamesTheFirstBadPass) {
  StepWatch watch;
  for (const double loss : {1.0, 2.0, std::nan(""), std::nan("")}) watch.note_loss(3, loss);
  EXPECT_EQ(watch.judge({.step = 3, .loss = NAN}, Sequel::kUpdate).value_or(Alarm{}).pass, 2U);
}

TEST(StepWatch, OtherRanksKeepThatStepOrTheNextAndNoLaterOne) {
  const ScratchFolder scratch;
  const auto board = bad_step_board_path(scratch.path());
  std::ofstream(board) << "2 3\n";
  std::array<StepWatch, 4> ranks;
  for (StepWatch& rank : ranks) rank.join_ranks(board);
  EXPECT_FALSE(take_step(ranks[1], 2, 1)) << "that line is from before a restart";
  EXPECT_TRUE(take_step(ranks[0], 5, 1, NAN));
  EXPECT_FALSE(take_step(ranks[1], 4, 1));
  for (const auto& [rank, step] : {std::pair(1U, 5U), std::pair(2U, 6U)}) {
    const BadStep bad = take_step(ranks[rank], step, 1).value_or(Alarm{}).bad;
    EXPECT_TRUE(bad.is_kept && bad.trouble == Trouble::kOtherRank && ranks[rank].is_over());
  }
  EXPECT_FALSE(take_step(ranks[3], 7, 1));
}

KeptStep small_step() {
  return {.bad = {.step = 7, .trouble = Trouble::kGradient},
          .invocation = {{"python", "caf\xe9.py"}, "/jobs"},
          .twins = {{7, 2}},
          .contents = "{}",
          .tensors = {{"weight", DType::kUInt8, {2, 2}, 4}}};
}

TEST(KeptStep, AppearsOnlyOnceItIsWhole) {
  const ScratchFolder scratch;
  KeptStepWriter(scratch.path(), small_step()).append("ab");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  KeptStepWriter writer(scratch.path(), small_step());
  writer.append("abcd");
  EXPECT_TRUE(list_kept_steps(scratch.path()).empty());
  writer.finish();
  const KeptStep kept = read_kept_step(list_kept_steps(scratch.path()).at(0));
  EXPECT_EQ(kept.invocation.command, small_step().invocation.command);
  std::string bytes(4, ' ');
  safetensors::read_tensor(kept_step_path(scratch.path(), 7), kept.tensors.at(0), bytes);
  EXPECT_EQ(bytes, "abcd");
}

TEST(KeptStep, LeavesHalfOfTheDisk) {
  const ScratchFolder scratch;
  KeptStep large = small_step();
  large.tensors.front().size = std::filesystem::space(scratch.path()).available / 4 * 3;
  EXPECT_THROW(KeptStepWriter(scratch.path(), large), Error);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

TEST(KeptStep, AnyChangedByteIsReadOrRefused) {
  const ScratchFolder scratch;
  KeptStepWriter writer(scratch.path(), small_step());
  writer.append("abcd");
  writer.finish();
  const auto file = kept_step_path(scratch.path(), 7);
  const std::string whole = read_file(file);
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    for (const char letter : {'9', '"', '\xff'}) {
      std::ofstream(file, std::ios::binary) << std::string(whole).replace(at, 1, 1, letter);
      try {
        EXPECT_FALSE(read_kept_step(file).twins.empty());
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, whole.size());
}

}  // namespace
}  // namespace opscope
