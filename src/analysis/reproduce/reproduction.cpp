#include "analysis/reproduce/reproduction.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ops/op_meaning.h"
#include "trace/trace.h"

namespace opscope {
namespace {

// A kernel may be chosen by the order in memory.
std::vector<std::int64_t> unusual_strides(const Layout& layout) {
  const bool is_usual = layout.strides.size() != layout.shape.size() || std::ranges::count(layout.strides, 0) != 0 ||
                        std::ranges::is_sorted(layout.strides, std::greater());
  if (is_usual) return {};
  std::vector<std::size_t> order(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t axis) { return layout.strides[axis]; });
  std::vector<std::int64_t> strides(order.size());
  std::uint64_t stride = 1;
  for (const std::size_t axis : order) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(layout.shape[axis]);
  }
  return strides;
}

std::string device_of(const Trace& trace, const Op& op) {
  const Value* const result = op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
  return std::string(result == nullptr ? "cpu" : trace.text(trace.layout(*result).device));
}

}  // namespace

Obstacle isolate(const Trace& trace, const Finding& finding, Reproduction& reproduction) {
  const Op* const op = trace.find_op(finding.op.id);
  if (op == nullptr || finding.op.phase == Phase::kInput || trace.kind(*op) == OpKind::kAllocate)
    return Obstacle::kNoOp;
  if (!is_built_into_torch(trace.name(*op))) return Obstacle::kNotOfTorch;
  std::vector<std::string> warnings;
  const SavedTensors saved(trace.folder, warnings);
  reproduction = {.op = summarize(trace, *op), .torch_version = std::string(trace.property("torch"))};
  for (const Port& port : op->inputs) {
    const Value* const value = trace.find_value(port.value);
    if (reads(port.access) ? !saved.contains(port.value) : value == nullptr) return Obstacle::kNotSaved;
    TensorArgument& argument = reproduction.arguments.emplace_back(TensorArgument{
        .slot = std::string(trace.slot_name(*op, port.slot)), .item = port.item, .device = device_of(trace, *op)});
    if (reads(port.access)) {
      WholeTensor& tensor = reproduction.tensors.emplace_back(saved.load(port.value));
      tensor.name = argument.key = port.item == 0 ? argument.slot : fmt::format("{}.{}", argument.slot, port.item - 1);
      argument.dtype = tensor.dtype;
      argument.shape = tensor.shape;
    }
    // That of a weight may lie in a step that was not read.
    if (value == nullptr) continue;
    const Layout& layout = trace.layout(*value);
    argument.dtype = layout.dtype;
    argument.shape.assign(layout.shape.begin(), layout.shape.end());
    argument.strides = unusual_strides(layout);
    argument.device = trace.text(layout.device);
  }
  return Obstacle::kNone;
}

}  // namespace opscope
