#include "record/step_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <utility>

namespace opscope {
namespace {

BadStep bad_step(std::uint64_t step, Trouble trouble, double value, double usual = 0, double highest = 0) {
  const auto bits = std::bit_cast<std::uint64_t, double>;
  return {step, trouble, bits(value), bits(usual), bits(highest)};
}

std::uint64_t size_of_board(const std::filesystem::path& board) {
  std::error_code absent;
  const std::uint64_t size = std::filesystem::file_size(board, absent);
  return absent ? 0 : size;
}

}  // namespace

void StepWatch::note_loss(std::uint64_t step, double loss) {
  if (std::exchange(loss_step_, step) != step) {
    passes_ = 0;
    bad_pass_.reset();
  }
  if (!bad_pass_ && !std::isfinite(loss)) bad_pass_ = passes_;
  ++passes_;
}

std::optional<Alarm> StepWatch::judge(const StepSummary& figures, Sequel sequel) {
  if (has_nonfinite_ || last_alarm_ == figures.step) return std::nullopt;
  std::optional<BadStep> bad = find_trouble(figures, sequel);
  if (bad && is_spike(bad->trouble)) {
    calm_from_ = figures.step + LeapDetector::kStepsOfAftermath;
    ++spikes_;
  }
  if (bad) bad->is_kept = take_turn(bad->trouble);
  if (bad && bad->is_kept) tell_others(*bad);
  // A shard of the weights is needed for another rank's step, whatever this one has kept before.
  if (news_from_others(figures.step)) {
    if (!bad) bad = bad_step(figures.step, Trouble::kOtherRank, 0);
    bad->is_kept = true;
  }
  if (!bad) return std::nullopt;
  last_alarm_ = figures.step;
  if (bad->is_kept) last_kept_ = figures.step;
  return Alarm{*bad, loss_step_ == figures.step ? bad_pass_ : std::nullopt};
}

std::optional<BadStep> StepWatch::find_trouble(const StepSummary& figures, Sequel sequel) const {
  const double loss = figures.loss.value_or(0);
  const double norm = figures.gradient_norm.value_or(0);
  if (std::isnan(loss)) return bad_step(figures.step, Trouble::kNanLoss, loss);
  const bool may_be_cured = sequel == Sequel::kScaledUpdate && figures.loss_scale.value_or(1) >= kUselessScale;
  if (!std::isfinite(norm) && !may_be_cured) return bad_step(figures.step, Trouble::kGradient, norm);
  if (std::isinf(loss))
    return has_infinite_loss_ ? std::nullopt : std::optional(bad_step(figures.step, Trouble::kInfiniteLoss, loss));
  const auto leap =
      figures.step >= calm_from_ && spikes_ < LeapDetector::kMostSpikesExplained ? leaps_.peek(figures) : std::nullopt;
  if (!leap) return std::nullopt;
  return bad_step(figures.step, leap->is_loss ? Trouble::kLossSpike : Trouble::kGradientSpike, leap->value, leap->usual,
                  leap->highest);
}

// A spike on the first day must not take the place of the NaN on the second.
bool StepWatch::take_turn(Trouble trouble) {
  return !std::exchange(is_spike(trouble)                   ? has_spike_
                        : trouble == Trouble::kInfiniteLoss ? has_infinite_loss_
                                                            : has_nonfinite_,
                        true);
}

void StepWatch::join_ranks(const std::filesystem::path& board) {
  // What is there already is from before a restart.
  if (std::exchange(board_, board).empty()) board_read_ = size_of_board(board);
}

void StepWatch::tell_others(const BadStep& bad) const {
  if (!board_.empty())
    std::ofstream(board_, std::ios::app) << fmt::format("{} {}\n", bad.step, static_cast<int>(bad.trouble));
}

bool StepWatch::news_from_others(std::uint64_t step) {
  if (const std::uint64_t size = board_.empty() ? 0 : size_of_board(board_); size > board_read_) {
    std::ifstream lines(board_);
    lines.seekg(static_cast<std::streamoff>(std::exchange(board_read_, size)));
    BadStep other;
    for (int trouble = 0; lines >> other.step >> trouble;) {
      other.trouble = static_cast<Trouble>(trouble);
      if (other.step != last_kept_) news_.push_back(other);
    }
  }
  bool is_due = false;
  for (const BadStep& other : news_) {
    // Any later, and what that step has read is gone.
    if (other.step > step || other.step + 1 < step) continue;
    is_due = true;
    take_turn(other.trouble);
  }
  std::erase_if(news_, [&](const BadStep& other) { return other.step <= step; });
  return is_due;
}

}  // namespace opscope
