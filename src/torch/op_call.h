#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <vector>

#include "op_info.h"
#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// One call of an operator, in the core's terms. An object serves call after call, and holds no tensor in between.
class OpCall {
 public:
  // Both results point into this object.
  adapter::OpStart start(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments);
  adapter::OpEnd end(const std::vector<c10::IValue>& results);

  void release() {
    held_.clear();
    held_values_.clear();
  }

 private:
  struct Place {
    std::uint16_t slot = 0;
    std::uint32_t item = 0;
    Access access = Access::kRead;
  };

  static adapter::Tensor describe(const at::Tensor& tensor, Place place);
  void add_argument(const c10::IValue& value, Place place);
  void mark_receive_buffers(const c10::IValue& directions);
  void add_scalar(const c10::IValue& value, Place place);
  void add_result(const c10::IValue& value, Place place);

  const OpInfo* info_ = nullptr;
  int exceptions_at_start_ = 0;
  bool results_are_late_ = false;        // those on the host
  std::vector<at::Tensor> held_;         // one for each of inputs_; a boxed call drops its arguments before it ends
  std::vector<at::Tensor> held_values_;  // of the sparse ones
  std::vector<adapter::Tensor> inputs_;
  std::vector<adapter::Tensor> outputs_;
  std::vector<adapter::Scalar> scalars_;
  std::vector<std::int64_t> rows_;
};

// Fills in what `start` says of the calling thread.
void describe_thread(adapter::OpStart& start);

// Whether the ops that it is made of are recorded in its place.
bool is_passed_through(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments);

// Whether the op is about to be run again, on cast or unwrapped arguments.
bool will_be_dispatched_again(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments);

}  // namespace opscope::torch_adapter
