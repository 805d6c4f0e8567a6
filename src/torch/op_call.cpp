#include "op_call.h"

#include <ATen/SequenceNumber.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <bit>
#include <exception>

#include "process_group.h"
#include "tensor_info.h"
#include "written_rows.h"

namespace opscope::torch_adapter {
namespace {

template <class Values, class Predicate>
bool any_tensor(const Values& values, const Predicate& predicate) {
  return std::any_of(values.begin(), values.end(), [&](const c10::IValue& value) {
    if (value.isTensor()) return value.toTensor().defined() && predicate(*value.unsafeToTensorImpl());
    return value.isList() && any_tensor(value.toListRef(), predicate);
  });
}

// The number inside a tensor that PyTorch made from a Python number, read without running an op.
c10::IValue unwrap_number(const c10::TensorImpl& tensor) {
  if (!tensor.is_wrapped_number() || !tensor.is_cpu() || !tensor.unsafe_storage()) return {};
  const void* const data = tensor.unsafe_storage().data();
  if (data == nullptr) return {};
  if (tensor.dtype().Match<double>()) return *static_cast<const double*>(data);
  if (tensor.dtype().Match<std::int64_t>()) return *static_cast<const std::int64_t*>(data);
  if (tensor.dtype().Match<bool>()) return *static_cast<const bool*>(data);
  return {};
}

// torch.tensor() fills the memory that it allocates through a pointer, so that is data from outside and not blank.
// Meanwhile it excludes this key, which is otherwise excluded only with all that lie above Python's.
bool is_making_literal() {
  const c10::DispatchKeySet excluded = c10::impl::tls_local_dispatch_key_set().excluded_;
  return excluded.has(c10::DispatchKey::DeferredInit) && !excluded.has(c10::DispatchKey::Conjugate);
}

bool is_zero(const c10::IValue& value) {
  return (value.isInt() && value.toInt() == 0) || (value.isDouble() && value.toDouble() == 0);
}

}  // namespace

void describe_thread(adapter::OpStart& start) {
  start.thread = at::RecordFunction::currentThreadId();
  start.next_sequence = at::sequence_number::peek();
  start.grad_enabled = c10::GradMode::is_enabled();
  start.in_backward = torch::autograd::get_current_graph_task_id() != -1;
}

bool is_passed_through(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments) {
  if (info.type.kind == OpKind::kAllocate) return is_making_literal();
  return info.is_composite && !any_tensor(arguments, [&](const c10::TensorImpl& tensor) {
           const c10::BackendComponent backend = tensor.key_set().highestBackendKey();
           return backend != c10::BackendComponent::CPUBit && has_kernel_for(info, backend);
         });
}

bool will_be_dispatched_again(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments) {
  const c10::DispatchKeySet casting = info.autocast_keys.empty()
                                          ? info.autocast_keys
                                          : info.autocast_keys - c10::impl::tls_local_dispatch_key_set().excluded_;
  return any_tensor(arguments, [&](const c10::TensorImpl& tensor) {
    return !(tensor.key_set() & casting).empty() || is_wrapper(tensor);
  });
}

adapter::OpStart OpCall::start(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments) {
  info_ = &info;
  exceptions_at_start_ = std::uncaught_exceptions();
  inputs_.clear();
  scalars_.clear();
  const bool is_evaluating = info.training_argument >= 0 && !arguments[info.training_argument].toBool();
  const Membership member = info.group_argument >= 0 ? membership_in(arguments[info.group_argument]) : Membership{};
  const bool only_receives =
      info.root_argument >= 0 && member.rank && *member.rank != arguments[info.root_argument].toInt();
  for (std::size_t slot = 0; slot < arguments.size(); ++slot) {
    Access access = is_evaluating ? Access::kRead : info.arguments[slot].access;
    if (slot == 0 && info.beta_argument >= 0 && is_zero(arguments[info.beta_argument])) access = Access::kShapeOnly;
    if (slot == 0 && only_receives) access = writes(access) ? Access::kOverwrite : Access::kShapeOnly;
    add_argument(arguments[slot], {.slot = static_cast<std::uint16_t>(slot), .access = access});
  }
  if (info.directions_argument >= 0) mark_receive_buffers(arguments[info.directions_argument]);
  const bool may_not_block = info.non_blocking_argument >= 0 && arguments[info.non_blocking_argument].toBool();
  results_are_late_ =
      may_not_block && std::ranges::any_of(held_, [](const at::Tensor& held) { return !held.is_cpu(); });
  for (std::size_t i = 0; may_not_block && i < inputs_.size(); ++i) inputs_[i].is_in_flight = held_[i].is_cpu();
  adapter::OpStart start{.type = &info.type,
                         .tensors = inputs_.data(),
                         .tensor_count = inputs_.size(),
                         .scalars = scalars_.data(),
                         .scalar_count = scalars_.size()};
  describe_thread(start);
  start.group = member.group;
  start.group_size = member.size;
  if (info.rows_argument >= 0 && !inputs_.empty() && inputs_[0].slot == 0 && adapter::is_large_table(inputs_[0])) {
    start.writes_rows = find_written_rows(info, arguments, inputs_[0], rows_);
    start.rows = rows_.data();
    start.row_count = rows_.size();
  }
  return start;
}

adapter::OpEnd OpCall::end(const std::vector<c10::IValue>& results) {
  outputs_.clear();
  const bool threw = std::uncaught_exceptions() > exceptions_at_start_;
  for (std::size_t i = 0; i < inputs_.size() && !threw; ++i) {
    const adapter::Tensor& input = inputs_[i];
    if (writes(input.access)) outputs_.push_back(describe(held_[i], {input.slot, input.item, input.access}));
  }
  // A boxed call reports its whole stack, on top of which the results lie.
  const std::size_t count = std::min(results.size(), info_->result_is_argument.size());
  for (std::size_t i = 0; i < count; ++i) {
    if (info_->result_is_argument[i]) continue;
    const auto slot = static_cast<std::uint16_t>(info_->arguments.size() + i);
    add_result(results[results.size() - count + i], {.slot = slot, .access = Access::kOverwrite});
  }
  for (std::size_t i = 0; results_are_late_ && i < outputs_.size(); ++i)
    outputs_[i].is_in_flight = outputs_[i].device == device_name(c10::kCPU);
  return {.outputs = outputs_.data(),
          .output_count = outputs_.size(),
          .next_sequence = at::sequence_number::peek(),
          .threw = threw};
}

adapter::Tensor OpCall::describe(const at::Tensor& tensor, Place place) {
  adapter::Tensor result = describe_tensor(*tensor.unsafeGetTensorImpl());
  result.slot = place.slot;
  result.item = place.item;
  result.access = place.access;
  return result;
}

void OpCall::add_argument(const c10::IValue& value, Place place) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return;
    if (const c10::IValue number = unwrap_number(*tensor.unsafeGetTensorImpl()); !number.isNone()) {
      add_scalar(number, place);
      return;
    }
    inputs_.push_back(describe(tensor, place));
    held_.push_back(tensor);
    if (*inputs_.back().special != '\0') held_values_.push_back(sparse_values(*tensor.unsafeGetTensorImpl()));
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) {
      ++place.item;
      add_argument(item, place);
    }
  } else if (!value.isNone()) {
    add_scalar(value, place);
  }
}

void OpCall::mark_receive_buffers(const c10::IValue& directions) {
  const auto list = directions.toListRef();
  for (adapter::Tensor& input : inputs_) {
    if (input.item <= list.size() && list[input.item - 1].toStringRef() == "irecv") input.access = Access::kShapeOnly;
  }
}

void OpCall::add_scalar(const c10::IValue& value, Place place) {
  adapter::Scalar scalar{.item = place.item, .slot = place.slot, .kind = ScalarKind::kText};
  if (value.isInt() && info_->arguments[place.slot].is_dtype) {
    scalar.text = dtype_name(value.toScalarType());
  } else if (value.isInt()) {
    scalar.kind = ScalarKind::kInteger;
    scalar.bits = value.toInt();
  } else if (value.isDouble()) {
    scalar.kind = ScalarKind::kReal;
    scalar.bits = std::bit_cast<std::int64_t>(value.toDouble());
  } else if (value.isBool()) {
    scalar.kind = ScalarKind::kBool;
    scalar.bits = value.toBool() ? 1 : 0;
  } else if (value.isString()) {
    scalar.text = value.toStringRef().c_str();
  } else if (value.isDevice()) {
    scalar.text = device_name(value.toDevice());
  } else {
    return;
  }
  scalars_.push_back(scalar);
}

void OpCall::add_result(const c10::IValue& value, Place place) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) outputs_.push_back(describe(value.toTensor(), place));
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) {
      ++place.item;
      add_result(item, place);
    }
  }
}

}  // namespace opscope::torch_adapter
