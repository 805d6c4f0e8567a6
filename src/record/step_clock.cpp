#include "record/step_clock.h"

#include <algorithm>

namespace opscope {

Phase StepClock::place_op(const OpFacts& facts, OpId last_op) {
  if (facts.in_backward) return Phase::kBackward;
  if (facts.in_update && !facts.in_module) return Phase::kOptimizer;

  if (is_winding_up()) {
    if (!facts.in_module && !facts.makes_node) {
      // Another thread, such as one that fetches data ahead, knows nothing of steps.
      if (facts.thread != training_thread_) return Phase::kForward;
      const bool uses_this_step = forward_has_begun_ && facts.newest_input_write > op_before_forward_;
      const bool may_be_update = updates_by_hand_ && (!facts.grad_enabled || facts.touches_training_state);
      if (uses_this_step || may_be_update) return facts.touches_training_state ? Phase::kOptimizer : Phase::kForward;
    }
    begin_new_work();
  }
  if (!forward_has_begun_ && (facts.in_module || facts.makes_node)) {
    forward_has_begun_ = true;
    op_before_forward_ = last_op;
  }
  return Phase::kForward;
}

void StepClock::begin_backward() { begin_new_work(); }

void StepClock::end_backward(std::uint64_t thread) {
  after_backward_ = true;
  training_thread_ = thread;
}

void StepClock::begin_update(std::uint64_t signaller) {
  if (std::ranges::count(enders_, signaller) != 0) begin_new_work();
}

void StepClock::end_step(std::uint64_t signaller, std::uint64_t thread, StepSignal signal) {
  enders_.push_back(signaller);
  training_thread_ = thread;
  updates_by_hand_ = signal == StepSignal::kBackward;
}

void StepClock::begin_new_work() {
  after_backward_ = false;
  if (!has_ended()) return;
  ++step_;
  enders_.clear();
  updates_by_hand_ = false;
  forward_has_begun_ = false;
}

}  // namespace opscope
