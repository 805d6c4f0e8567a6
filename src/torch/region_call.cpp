#include "region_call.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>

#include <algorithm>

#include "tensor_info.h"

namespace opscope::torch_adapter {
namespace {

constexpr const char* kRegionSlots[] = {"inputs", "results"};
constexpr adapter::OpType kRegionType{.name = "compiled::region", .slots = kRegionSlots, .slot_count = 2};

adapter::Tensor describe_item(const void* handle, std::uint16_t slot, std::size_t index, Access access) {
  adapter::Tensor tensor = describe_tensor(*static_cast<const c10::TensorImpl*>(handle));
  tensor.slot = slot;
  tensor.item = static_cast<std::uint32_t>(index + 1);
  tensor.access = access;
  return tensor;
}

}  // namespace

adapter::OpStart RegionCall::start(const adapter::Region& region) {
  inputs_.clear();
  passed_storages_.clear();
  const std::span mutated(region.mutated, region.mutated_count);
  for (std::size_t i = 0; i < region.input_count; ++i) {
    const bool is_mutated = std::find(mutated.begin(), mutated.end(), region.inputs[i]) != mutated.end();
    inputs_.push_back(describe_item(region.inputs[i], 0, i, is_mutated ? Access::kUpdate : Access::kRead));
    // Forward hands weights on for backward to use, while backward writes its results over what it was given.
    if (!region.is_backward || is_mutated) passed_storages_.push_back(inputs_.back().storage);
  }
  std::sort(passed_storages_.begin(), passed_storages_.end());
  return {.type = &kRegionType,
          .tensors = inputs_.data(),
          .tensor_count = inputs_.size(),
          .thread = at::RecordFunction::currentThreadId(),
          .next_sequence = at::sequence_number::peek(),
          .grad_enabled = region.is_training_forward};
}

adapter::OpEnd RegionCall::end(std::span<void* const> results, bool threw) {
  outputs_.clear();
  for (const adapter::Tensor& input : inputs_) {
    if (!threw && writes(input.access))
      outputs_.push_back(describe_item(input.identity, 0, input.item - 1, input.access));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const adapter::Tensor result = describe_item(results[i], 1, i, Access::kOverwrite);
    if (!std::binary_search(passed_storages_.begin(), passed_storages_.end(), result.storage))
      outputs_.push_back(result);
  }
  return {.outputs = outputs_.data(),
          .output_count = outputs_.size(),
          .next_sequence = at::sequence_number::peek(),
          .threw = threw,
          .inputs_are_gone = true};
}

}  // namespace opscope::torch_adapter
