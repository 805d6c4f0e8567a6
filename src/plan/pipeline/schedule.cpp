#include "plan/pipeline/schedule.h"

#include <algorithm>
#include <deque>

namespace opscope::plan {
namespace {

constexpr double kMostTasks = 4e6;

// Micro-batches pass through the chunks in rounds of about one for each stage, the longest round first.
int rounds_of(const Pipeline& pipeline) { return std::max(1, pipeline.micro_batches / pipeline.stages); }

int round_size(const Pipeline& pipeline, int round) {
  const int rounds = rounds_of(pipeline);
  return pipeline.micro_batches / rounds + int{round < pipeline.micro_batches % rounds};
}

int warm_up_length(const Pipeline& pipeline, int stage) {
  const int later_stages = pipeline.stages - stage - 1;
  const int earlier_chunks = (pipeline.chunks - 1) * round_size(pipeline, 0);
  switch (pipeline.schedule) {
    case Schedule::kGPipe: return pipeline.units() * pipeline.chunks;
    case Schedule::kInterleaved: return earlier_chunks + 2 * later_stages;
    default: return earlier_chunks + later_stages + pipeline.splits - 1;
  }
}

// Forwards to warm up, then forwards and backwards in turn, then the remaining backwards.
std::vector<Task> alternating_order(const Pipeline& pipeline, int stage) {
  std::vector<Task> forwards;
  const int splits = pipeline.splits;
  for (int round = 0, first = 0; round < rounds_of(pipeline); ++round) {
    const int end = first + round_size(pipeline, round) * splits;
    for (int chunk = 0; chunk < pipeline.chunks; ++chunk) {
      for (int unit = first; unit < end; ++unit) forwards.push_back({Pass::kForward, chunk, unit});
    }
    first = end;
  }
  const int count = static_cast<int>(forwards.size());
  const int warm_up = std::min(count, warm_up_length(pipeline, stage));
  const bool defers = pipeline.defers_weight_gradients();
  std::vector<Task> order(forwards.begin(), forwards.begin() + warm_up);
  for (int i = 0; i < count; ++i) {
    if (warm_up + i < count) order.push_back(forwards[warm_up + i]);
    // Later pieces of a sequence attend to earlier ones, so their gradients come first.
    const int piece = forwards[i].unit % splits;
    const int unit = forwards[i].unit - piece + (splits - 1 - piece);
    order.push_back({defers ? Pass::kInputGradient : Pass::kBackward, pipeline.chunks - 1 - forwards[i].chunk, unit});
    if (defers && i >= stage) order.push_back({Pass::kWeightGradient, 0, i - stage});
  }
  for (int i = std::max(0, count - stage); defers && i < count; ++i) order.push_back({Pass::kWeightGradient, 0, i});
  return order;
}

class DualPipeOrder {
 public:
  DualPipeOrder(const Pipeline& pipeline, int stage) {
    const int later = pipeline.stages - stage - 1;
    const int so_far = stage + 1;
    repeat(2 * later, "F");
    repeat(so_far, "Ff");
    repeat(later, "iWf");
    // The stage at the turn starts with a forward that its own second chunk is waiting for.
    repeat(1, later == 0 ? "Fbf&B" : "F&bf&B");
    repeat(pipeline.micro_batches - 2 * pipeline.stages + stage, "F&bf&B");
    repeat(later, "bf&B");
    // The second half of these backwards leave their weight gradients to fill the last bubbles.
    for (int i = 0; i < 2 * so_far; ++i) backward(1 - i % 2, i >= so_far);
    repeat(later, "WI");
    repeat(so_far, "W");
  }

  std::vector<Task> tasks() && { return std::move(order_); }

 private:
  // Forward, Backward, Input gradient, Weight gradient; capitals are the first chunk's, and & pairs two.
  void repeat(int times, std::string_view letters) {
    for (int i = 0; i < times; ++i) {
      for (const char letter : letters) {
        const int chunk = letter >= 'a' ? 1 : 0;
        if (letter == '&') {
          order_.back().is_paired = true;
        } else if (letter == 'W') {
          order_.push_back(deferred_.front());
          deferred_.pop_front();
        } else if (letter == 'F' || letter == 'f') {
          order_.push_back({Pass::kForward, chunk, forwards_[chunk]++});
        } else {
          backward(chunk, letter == 'I' || letter == 'i');
        }
      }
    }
  }

  void backward(int chunk, bool defer) {
    if (defer) deferred_.push_back({Pass::kWeightGradient, chunk, backwards_[chunk]});
    order_.push_back({defer ? Pass::kInputGradient : Pass::kBackward, chunk, backwards_[chunk]++});
  }

  std::vector<Task> order_;
  std::deque<Task> deferred_;
  std::array<int, 2> forwards_{};
  std::array<int, 2> backwards_{};
};

bool covers(const LiveSet& larger, const LiveSet& smaller) {
  return std::ranges::equal(larger, smaller, [](double a, double b) { return a >= b; });
}

}  // namespace

std::string_view Pipeline::flaw() const {
  const bool interleaves = schedule == Schedule::kInterleaved || schedule == Schedule::kLessMemory;
  if (1.0 * stages * chunks * micro_batches * splits > kMostTasks) return "over 4 million forward passes in a step";
  if (is_v_shaped() && chunks != 2) return "dualpipev needs 2 chunks on each stage";
  if (is_v_shaped() && micro_batches < 2 * stages) return "dualpipev needs 2 micro-batches for each stage";
  if (interleaves && chunks < 2) return "an interleaved schedule needs 2 or more chunks on each stage";
  if (!interleaves && !is_v_shaped() && chunks > 1)
    return "only interleaved and dualpipev schedules take several chunks";
  if (schedule == Schedule::kSequenceSplit && splits < 2) return "sequence-split needs 2 or more splits";
  if (schedule != Schedule::kSequenceSplit && splits > 1) return "only sequence-split takes splits";
  return {};
}

std::vector<Task> stage_order(const Pipeline& pipeline, int stage) {
  return pipeline.is_v_shaped() ? DualPipeOrder(pipeline, stage).tasks() : alternating_order(pipeline, stage);
}

std::vector<LiveSet> peak_moments(const Pipeline& pipeline, int stage) {
  std::vector<LiveSet> moments;
  LiveSet live(pipeline.chunks);
  bool is_rising = false;
  for (const Task& task : stage_order(shortest_alike(pipeline), stage)) {
    if (task.pass == Pass::kInputGradient) continue;
    const bool is_forward = task.pass == Pass::kForward;
    if (is_rising && !is_forward &&
        std::ranges::none_of(moments, [&](const LiveSet& old) { return covers(old, live); })) {
      std::erase_if(moments, [&](const LiveSet& old) { return covers(live, old); });
      moments.push_back(live);
    }
    is_rising = is_forward;
    live[task.chunk] += is_forward ? 1 : -1;
  }
  for (LiveSet& moment : moments) {
    for (double& count : moment) count /= pipeline.splits;
  }
  return moments;
}

Pipeline shortest_alike(Pipeline pipeline) {
  // After four rounds the order repeats, provided that the rounds are equal.
  const bool repeats = pipeline.chunks == 1 || pipeline.is_v_shaped() || pipeline.micro_batches % pipeline.stages == 0;
  if (repeats && pipeline.schedule != Schedule::kGPipe) {
    pipeline.micro_batches = std::min(pipeline.micro_batches, 4 * pipeline.stages);
  }
  return pipeline;
}

}  // namespace opscope::plan
