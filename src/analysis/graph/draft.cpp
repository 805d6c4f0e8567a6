#include "analysis/graph/draft.h"

namespace opscope {

Draft::Draft(const Trace& trace, GraphView view) : trace_(trace), types_by_layout_(trace.layouts.size()) {
  graph_.view = view;
  graph_.rank = trace.rank;
  // Both tables keep the trace's ids.
  for (const Stack& stack : std::span(trace.stacks).subspan(1)) graph_.stacks.push_back({stack.caller, stack.frame});
  for (const Frame& frame : std::span(trace.frames).subspan(1)) {
    graph_.frames.push_back({std::string(trace.text(frame.file)), frame.line, std::string(trace.text(frame.function)),
                             std::string(trace.text(frame.source)), frame.owner});
  }
  for (const Value& value : trace.values) {
    if (!trace.labels.contains(value.storage)) continue;
    const Op* const maker = value.origin == Origin::kView ? nullptr : trace.find_op(value.op);
    creations_.try_emplace(value.storage, maker != nullptr && maker->phase == Phase::kForward ? maker->stack : 0);
  }
}

GraphIndex Draft::add(GraphNode node) {
  graph_.nodes.push_back(std::move(node));
  return static_cast<GraphIndex>(graph_.nodes.size() - 1);
}

GraphIndex Draft::type_of(const Value* value) {
  if (value == nullptr) return 0;
  GraphIndex& known = types_by_layout_[value->layout];
  if (known != 0) return known;
  const Layout& layout = trace_.layout(*value);
  const std::vector shape(layout.shape.begin(), layout.shape.end());
  const auto [entry, is_new] = types_.try_emplace({layout.dtype, shape}, graph_.types.size());
  if (is_new) graph_.types.push_back({layout.dtype, shape});
  return known = entry->second;
}

GraphNode Draft::tensor_node(const Value& value, StackId stack) {
  GraphNode node{.kind = NodeKind::kInput, .stack = stack, .type = type_of(&value), .value_id = value.id};
  if (const Label* label = trace_.label(value)) {
    node.kind = label->role == Role::kParameter ? NodeKind::kParameter : NodeKind::kBuffer;
    node.name = trace_.text(label->name);
    node.creation_stack = creations_[value.storage];
  }
  if (node.name.empty()) node.name = node.kind == NodeKind::kInput ? "input" : "leaf";
  return node;
}

}  // namespace opscope
