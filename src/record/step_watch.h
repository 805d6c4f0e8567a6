// Tells from a step's loss and gradient norm whether it is one to keep. docs/watch.md gives the rules.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "trace/leaps.h"
#include "trace/records.h"

namespace opscope {

// What is about to happen to the gradients.
enum class Sequel : std::uint8_t {
  kUpdate,
  kScaledUpdate,  // which GradScaler skips if they are not finite
};

struct Alarm {
  BadStep bad;                        // `is_kept` says whether it is to be kept
  std::optional<std::uint32_t> pass;  // the first of the step whose loss is not finite
};

// Not thread-safe.
class StepWatch {
 public:
  void note_loss(std::uint64_t step, double loss);
  void note_step(const StepSummary& summary) { leaps_.add(summary); }

  // Another model or task starts from a loss of its own.
  void begin_training() { leaps_ = {}; }

  // At most one for a step. `figures` are the step's so far.
  std::optional<Alarm> judge(const StepSummary& figures, Sequel sequel);

  // No collective is used, since one that a rank leaves out would hang the job.
  void join_ranks(const std::filesystem::path& board);

  // Whether the worst has been kept, so that nothing more will be.
  bool is_over() const { return has_nonfinite_; }

 private:
  std::optional<BadStep> find_trouble(const StepSummary& figures, Sequel sequel) const;
  bool take_turn(Trouble trouble);
  bool news_from_others(std::uint64_t step);
  void tell_others(const BadStep& bad) const;

  LeapDetector leaps_;
  std::optional<std::uint64_t> loss_step_;
  std::uint32_t passes_ = 0;
  std::optional<std::uint32_t> bad_pass_;
  std::optional<std::uint64_t> last_alarm_;
  std::optional<std::uint64_t> last_kept_;
  std::uint64_t calm_from_ = 0;
  std::size_t spikes_ = 0;
  bool has_spike_ = false;
  bool has_infinite_loss_ = false;
  bool has_nonfinite_ = false;
  std::filesystem::path board_;
  std::uint64_t board_read_ = 0;
  std::vector<BadStep> news_;
};

}  // namespace opscope
