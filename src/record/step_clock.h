#pragma once

#include <cstdint>
#include <vector>

#include "trace/records.h"

namespace opscope {

// Decides which step and phase an op belongs to.
//
// A signal such as optimizer.step() ends a step, but the next begins only with new work. What comes between, such as
// logging the loss or a hand-written update, still belongs to the step that it finishes.
class StepClock {
 public:
  struct OpFacts {
    std::uint64_t thread = 0;
    bool in_backward = false;
    bool in_module = false;
    bool in_update = false;  // inside an optimizer's or scaler's own method
    bool grad_enabled = false;
    bool makes_node = false;
    // These two are only looked at while is_winding_up().
    OpId newest_input_write = 0;
    bool touches_training_state = false;  // a parameter, a gradient, or something computed from one since backward
  };

  explicit StepClock(std::uint64_t first_step = 0) : step_(first_step) {}

  std::uint64_t step() const { return step_; }
  bool has_ended() const { return !enders_.empty(); }
  bool is_winding_up() const { return after_backward_ || has_ended(); }

  // May begin the next step. `last_op` is the latest op so far.
  Phase place_op(const OpFacts& facts, OpId last_op);

  void begin_backward();
  void end_backward(std::uint64_t thread);

  // `signaller` tells optimizers apart: two that step one after the other end one step, and one that steps twice, two.
  void begin_update(std::uint64_t signaller);
  void end_step(std::uint64_t signaller, std::uint64_t thread, StepSignal signal);

 private:
  void begin_new_work();

  std::uint64_t step_;
  std::vector<std::uint64_t> enders_;
  bool after_backward_ = false;
  bool updates_by_hand_ = false;
  std::uint64_t training_thread_ = 0;
  bool forward_has_begun_ = false;
  OpId op_before_forward_ = 0;
};

}  // namespace opscope
