// The order in which each pipeline stage works.
#pragma once

#include <array>
#include <compare>
#include <string_view>
#include <vector>

namespace opscope::plan {

enum class Schedule { kGPipe, k1F1B, kInterleaved, kLessMemory, kSequenceSplit, kZeroBubble, kDualPipeV };
inline constexpr std::array<std::string_view, 7> kScheduleNames = {
    "gpipe", "1f1b", "interleaved", "interleaved-less-memory", "sequence-split", "zero-bubble", "dualpipev"};

// A cell is one chunk of one stage. Cells are numbered in the order in which a micro-batch passes them.
struct Pipeline {
  Schedule schedule = Schedule::k1F1B;
  int stages = 1;
  int chunks = 1;
  int micro_batches = 1;
  int splits = 1;  // pieces of each sequence

  int cells() const { return stages * chunks; }
  int units() const { return micro_batches * splits; }
  bool is_v_shaped() const { return schedule == Schedule::kDualPipeV; }
  bool defers_weight_gradients() const { return schedule == Schedule::kZeroBubble || is_v_shaped(); }
  int cell_of(int chunk, int stage) const {
    return is_v_shaped() && chunk == 1 ? cells() - 1 - stage : chunk * stages + stage;
  }
  int stage_of(int cell) const { return is_v_shaped() && cell >= stages ? cells() - 1 - cell : cell % stages; }

  // Why the schedule cannot run in this shape; empty if it can.
  std::string_view flaw() const;

  auto operator<=>(const Pipeline&) const = default;
};

// kBackward does the work of the two after it.
enum class Pass { kForward, kBackward, kInputGradient, kWeightGradient };
inline constexpr int kPasses = 4;

struct Task {
  Pass pass = Pass::kForward;
  int chunk = 0;
  int unit = 0;            // micro-batch * splits + piece
  bool is_paired = false;  // a forward that runs together with the backward after it, and sends only when both end

  bool operator==(const Task&) const = default;
};

std::vector<Task> stage_order(const Pipeline& pipeline, int stage);

// How many micro-batches of each chunk a stage holds at one moment.
using LiveSet = std::vector<double>;

// The moments at which a stage's memory can peak. They follow from its order alone, whatever the tasks' times.
std::vector<LiveSet> peak_moments(const Pipeline& pipeline, int stage);

// A pipeline with the same peak moments and as few micro-batches as show them.
Pipeline shortest_alike(Pipeline pipeline);

}  // namespace opscope::plan
