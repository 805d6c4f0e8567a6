#include "record/opaque_call.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "ops/made_up_ops.h"
#include "record/core_table.h"

namespace opscope {

const adapter::OpType& intern_op_type(const std::string& name, OpKind kind, const std::vector<std::string>& slots) {
  struct Entry {
    adapter::OpType type;
    std::vector<const char*> slots;
  };
  static std::mutex mutex;
  static auto* const types = new std::map<std::tuple<std::string, OpKind, std::vector<std::string>>, Entry>;
  const std::lock_guard lock(mutex);
  const auto [found, is_new] = types->try_emplace({name, kind, slots});
  auto& [key, entry] = *found;
  if (!is_new) return entry.type;
  for (const std::string& slot : std::get<2>(key)) entry.slots.push_back(slot.c_str());
  return entry.type = {
             .name = std::get<0>(key).c_str(), .kind = kind, .slots = entry.slots.data(), .slot_count = slots.size()};
}

bool OpaqueCall::begin_region(std::span<void* const> inputs, std::span<void* const> mutated, bool is_training_forward,
                              bool is_backward) {
  static const adapter::OpType& type = intern_op_type(kCompiledRegionOp, OpKind::kCompute, {"inputs", "results"});
  adapter::OpStart start{.type = &type};
  if (!pause(start)) return false;
  std::uint32_t item = 0;
  for (void* input : inputs) {
    const bool is_mutated = std::ranges::count(mutated, input) != 0;
    add(inputs_, {input, 0, ++item}, is_mutated ? Access::kUpdate : Access::kRead);
  }
  for (const adapter::Tensor& input : inputs_) {
    // Forward hands weights on for backward to use, while backward writes its results over what it was given.
    if (!is_backward || writes(input.access)) passed_storages_.push_back(input.storage);
  }
  std::ranges::sort(passed_storages_);
  start.grad_enabled = is_training_forward;
  report_start(start);
  return true;
}

bool OpaqueCall::begin_kernel(const adapter::OpType& type, std::span<const Argument> tensors,
                              std::span<const adapter::Scalar> scalars) {
  adapter::OpStart start{.type = &type, .scalars = scalars.data(), .scalar_count = scalars.size()};
  if (!pause(start)) return false;
  for (const Argument& argument : tensors) add(inputs_, argument, Access::kRead);
  start.grad_enabled = false;  // autograd does not see it
  report_start(start);
  return true;
}

void OpaqueCall::end(std::span<void* const> results, bool threw) {
  if (framework_ == nullptr) return;
  outputs_.clear();
  for (const adapter::Tensor& input : inputs_) {
    if (!threw && writes(input.access))
      add(outputs_, {const_cast<void*>(input.identity), input.slot, input.item}, input.access);
  }
  const auto mutated = std::ssize(outputs_);
  std::uint32_t item = 0;
  for (void* result : results) add(outputs_, {result, 1, ++item}, Access::kOverwrite);
  const auto is_passed = [&](const adapter::Tensor& result) {
    return std::ranges::binary_search(passed_storages_, result.storage);
  };
  outputs_.erase(std::remove_if(outputs_.begin() + mutated, outputs_.end(), is_passed), outputs_.end());
  const adapter::OpEnd end{.outputs = outputs_.data(),
                           .output_count = outputs_.size(),
                           .next_sequence = framework_->next_sequence(),
                           .threw = threw,
                           .inputs_are_gone = true};
  core_table().end_op(&end);
  std::exchange(framework_, nullptr)->resume();
}

bool OpaqueCall::pause(adapter::OpStart& start) {
  const adapter::Framework* framework = nullptr;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { framework = &recorder.framework(); });
  if (framework == nullptr || !framework->pause(&start)) return false;
  framework_ = framework;
  inputs_.clear();
  passed_storages_.clear();
  return true;
}

void OpaqueCall::add(std::vector<adapter::Tensor>& tensors, Argument argument, Access access) const {
  adapter::Tensor tensor;
  if (!framework_->describe(argument.tensor, &tensor)) return;
  tensor.slot = argument.slot;
  tensor.item = argument.item;
  tensor.access = access;
  tensors.push_back(tensor);
}

void OpaqueCall::report_start(adapter::OpStart& start) const {
  start.tensors = inputs_.data();
  start.tensor_count = inputs_.size();
  core_table().begin_op(&start);
}

}  // namespace opscope
