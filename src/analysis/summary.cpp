#include "analysis/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/trace.h"

namespace opscope {
namespace {

std::vector<TensorSummary> summarize_ports(const Trace& trace, const Op& op, std::span<const Port> ports,
                                           std::uint32_t item) {
  std::vector<TensorSummary> tensors;
  for (const Port& port : ports) {
    if (item != 0 && port.item != 0 && port.item != item) continue;
    const Value* value = trace.find_value(port.value);
    TensorSummary& tensor = tensors.emplace_back(
        value != nullptr ? summarize(trace, *value) : TensorSummary{.id = port.value, .special = "not in the trace"});
    const std::string_view slot = trace.slot_name(op, port.slot);
    tensor.slot = port.item == 0 ? std::string(slot) : fmt::format("{}[{}]", slot, port.item - 1);
    tensor.access = port.access;
  }
  return tensors;
}

ScalarSummary::Item item_of(const Trace& trace, const Scalar& scalar) {
  switch (scalar.kind) {
    case ScalarKind::kReal: return scalar.number();
    case ScalarKind::kBool: return scalar.bits != 0;
    case ScalarKind::kText: return std::string(trace.text(static_cast<TextId>(scalar.bits)));
    default: return scalar.bits;
  }
}

std::vector<ScalarSummary> summarize_scalars(const Trace& trace, const Op& op, std::uint32_t item) {
  std::vector<ScalarSummary> scalars;
  for (const Scalar& scalar : op.scalars) {
    if (item != 0 && scalar.item != 0 && scalar.item != item) continue;
    const std::string_view slot = trace.slot_name(op, scalar.slot);
    if (scalars.empty() || scalars.back().slot != slot) {
      scalars.push_back({.slot = std::string(slot), .is_list = scalar.item != 0 && item == 0});
    }
    scalars.back().items.push_back(item_of(trace, scalar));
  }
  return scalars;
}

std::vector<OpId> producers_of(const Trace& trace, const Value& value) {
  if (value.origin != Origin::kView) return value.op == 0 ? std::vector<OpId>{} : std::vector{value.op};
  std::vector<OpId> producers;
  for (const ValueId id : value.sources) {
    const Value* source = trace.find_value(id);
    if (source != nullptr && source->op != 0) producers.push_back(source->op);
  }
  return producers;
}

}  // namespace

std::string ScalarSummary::items_text() const {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Item& item : items)
    texts.push_back(std::visit([](const auto& value) { return fmt::to_string(value); }, item));
  return fmt::to_string(fmt::join(texts, ", "));
}

const SourceFrame* OpPlace::line() const {
  const auto found =
      std::ranges::find_if(stack, [](const SourceFrame& frame) { return frame.owner != CodeOwner::kFramework; });
  if (found != stack.end()) return &*found;
  return stack.empty() ? nullptr : &stack.front();
}

bool is_same_line(const OpPlace& a, const OpPlace& b) {
  return a.line() != nullptr && b.line() != nullptr && *a.line() == *b.line();
}

FrameId line_of(const Trace& trace, const Op& op) {
  for (StackId id = op.stack; id != 0; id = trace.stacks[id].caller) {
    if (trace.frames[trace.stacks[id].frame].owner != CodeOwner::kFramework) return trace.stacks[id].frame;
  }
  return trace.stacks[op.stack].frame;
}

OpPlace locate(const Trace& trace, const Op& op) {
  const Module& module = trace.modules[op.module];
  OpPlace place{.id = op.id,
                .rank = trace.rank,
                .step = op.step,
                .phase = op.phase,
                .name = std::string(trace.name(op)),
                .module = std::string(trace.text(module.path)),
                .module_type = std::string(trace.text(module.type)),
                .root_type = std::string(trace.text(module.root_type))};
  if (const Node* node = trace.find_node(op.node)) {
    place.node = trace.text(node->name);
    place.accumulates_gradient = node->key.leaf != 0;
    if (const Op* forward = trace.find_op(node->forward_op)) place.forward_op = trace.name(*forward);
  }
  for (StackId id = op.stack; id != 0; id = trace.stacks[id].caller) {
    const Frame& frame = trace.frames[trace.stacks[id].frame];
    place.stack.push_back({std::string(trace.text(frame.file)), frame.line, std::string(trace.text(frame.function)),
                           std::string(trace.text(frame.source)), frame.owner});
  }
  return place;
}

TensorSummary summarize(const Trace& trace, const Value& value) {
  const Layout& layout = trace.layout(value);
  const Label* label = trace.label(value);
  const auto shape = layout.dense_shape.empty() ? layout.shape : layout.dense_shape;
  return {.id = value.id,
          .name = std::string(trace.text(label == nullptr ? 0 : label->name)),
          .dtype = layout.dtype,
          .shape{shape.begin(), shape.end()},
          .device = std::string(trace.text(layout.device)),
          .special = std::string(trace.text(layout.special)),
          .placement = std::string(trace.text(label == nullptr ? 0 : label->placement)),
          .digest = trace.digest(value),
          .rearranged = value.digest.rearranged,
          .producers = producers_of(trace, value)};
}

std::optional<CollectiveKey> collective_of(const Trace& trace, const Op& op) {
  const Collective* const call = trace.find_collective(op.collective);
  if (call == nullptr) return std::nullopt;
  return CollectiveKey{std::string(trace.text(call->group)), call->sequence, call->group_size};
}

OpSummary summarize(const Trace& trace, const Op& op, std::uint32_t item) {
  return {locate(trace, op),
          op.thread,
          op.start_ns,
          op.duration_ns,
          op.threw,
          summarize_ports(trace, op, op.inputs, item),
          summarize_scalars(trace, op, item),
          summarize_ports(trace, op, op.outputs, item),
          collective_of(trace, op)};
}

std::string_view to_string(Phase phase) {
  constexpr std::string_view kNames[] = {"forward", "backward", "optimizer", "input"};
  return kNames[static_cast<std::size_t>(phase)];
}

}  // namespace opscope
