#include <algorithm>
#include <ranges>

#include "analysis/graph/draft.h"
#include "base/selection.h"

namespace opscope {
namespace {

// "Addmm" for "AddmmBackward0".
std::string_view without_backward(std::string_view name) {
  const auto suffix = name.rfind("Backward");
  return suffix == 0 ? name : name.substr(0, suffix);
}

class BackwardBuilder {
 public:
  BackwardBuilder(const Trace& trace, const Gradients& gradients, GraphView view)
      : trace_(trace), gradients_(gradients), view_(view), draft_(trace, view) {}

  Graph build() && {
    // Backward runs the nodes in the reverse of the order in which they were made. One that runs again, in a graph
    // that was retained, is drawn as it ran last.
    std::vector<std::pair<const Node*, GraphIndex>> drawn;
    draft_.graph().nodes.reserve(gradients_.nodes().size());
    for (const Node& node : gradients_.nodes() | std::views::reverse) {
      const auto [entry, is_new] = indices_.try_emplace(identity_of(trace_, node.key));
      if (!is_new) continue;
      entry->second = draft_.add(node.key.leaf != 0 ? describe_leaf(node) : describe(node));
      drawn.emplace_back(&node, entry->second);
    }
    for (const auto& [node, index] : drawn) add_edges(*node, index);
    return std::move(draft_.graph());
  }

 private:
  GraphNode describe(const Node& node) const {
    const Op* const forward = trace_.find_op(node.forward_op);
    const std::string_view name = trace_.text(node.name);
    GraphNode described{.name = std::string(name),
                        .stack = node.forward_stack,
                        .is_view = forward != nullptr && trace_.kind(*forward) == OpKind::kView,
                        .is_loss = node.enclosing == 0 && gradients_.is_root(node),
                        .op_id = node.forward_op,
                        .node_id = node.id};
    if (view_ == GraphView::kReference) {
      described.name = forward != nullptr ? short_op_name(trace_.name(*forward)) : without_backward(name);
      described.autograd_node = name;
    } else {
      described.gradient = gradients_.norm(node);
    }
    return described;
  }

  GraphNode describe_leaf(ValueId id, StackId stack) {
    const Value* const leaf = trace_.find_value(id);
    GraphNode described = leaf != nullptr ? draft_.tensor_node(*leaf, stack) : GraphNode{.stack = stack};
    if (leaf == nullptr || described.kind == NodeKind::kInput) described.name = "leaf";
    described.kind = NodeKind::kParameter;
    described.autograd_node = "AccumulateGrad";
    return described;
  }

  GraphNode describe_leaf(const Node& node) {
    GraphNode described = describe_leaf(node.key.leaf, node.forward_stack);
    described.node_id = node.id;
    const Value* const gradient = gradients_.of_leaf(identity_of(trace_, node.key));
    if (view_ != GraphView::kReference) described.gradient = norm_of(trace_, {&gradient, 1});
    return described;
  }

  // As autograd.grad leaves them: its inputs, and whatever leads to none of those.
  GraphNode describe_unreached(const NodeKey& key, const Node& sender, const Value* gradient) {
    GraphNode described{.kind = NodeKind::kUnreached, .name = "node"};
    if (key.leaf != 0) {
      described = describe_leaf(key.leaf, sender.forward_stack);
    } else if (const Op* maker = maker_of(key)) {
      described.name = short_op_name(trace_.name(*maker));
      described.stack = maker->stack;
      described.op_id = maker->id;
    }
    if (view_ != GraphView::kReference) described.gradient = norm_of(trace_, {&gradient, 1});
    return described;
  }

  const Op* maker_of(const NodeKey& key) {
    if (makers_.empty()) {
      for (const Op& op : trace_.ops) makers_[{op.thread, op.created_node - 1, 0}] = &op;
    }
    const auto found = makers_.find(identity_of(trace_, key));
    return found == makers_.end() ? nullptr : found->second;
  }

  // A gradient has the dtype and shape of the tensor that it belongs to.
  const Value* forward_value(const NodeEdge& edge, const GraphNode& target) const {
    if (edge.target.leaf != 0) return trace_.find_value(edge.target.leaf);
    const Op* const maker = trace_.find_op(target.op_id);
    const bool made_it_last = maker != nullptr && maker->created_node == edge.target.sequence + 1;
    if (!made_it_last || edge.input >= maker->outputs.size()) return nullptr;
    // Buffers that it updates, as batch norm does, come before its results.
    auto outputs = maker->outputs;
    while (outputs.size() > 1 && outputs.front().access == Access::kUpdate &&
           outputs.back().access != Access::kUpdate) {
      outputs = outputs.subspan(1);
    }
    return edge.input < outputs.size() ? trace_.find_value(outputs[edge.input].value) : nullptr;
  }

  void add_edges(const Node& node, GraphIndex index) {
    Graph& graph = draft_.graph();
    for (std::size_t i = 0; i < node.edges.size(); ++i) {
      const NodeEdge& edge = node.edges[i];
      const Identity identity = identity_of(trace_, edge.target);
      if (identity.is_none()) continue;
      const Value* const gradient = gradients_.on_edge(node, i);
      const auto [entry, is_new] = indices_.try_emplace(identity);
      if (is_new) entry->second = draft_.add(describe_unreached(edge.target, node, gradient));
      const Value* const forward = forward_value(edge, graph.nodes[entry->second]);
      const Value* const carried = view_ == GraphView::kReference ? forward : gradient;
      graph.edges.push_back({entry->second, index, draft_.type_of(gradient != nullptr ? gradient : forward),
                             carried != nullptr ? nonfinite_in(trace_, *carried) : NonFiniteFlags{}});
    }
    const Node* const enclosing = gradients_.covers(node.enclosing) ? trace_.find_node(node.enclosing) : nullptr;
    if (enclosing != nullptr && gradients_.is_root(node)) {
      graph.edges.push_back({.from = index, .to = indices_[identity_of(trace_, enclosing->key)], .is_nested = true});
    }
  }

  const Trace& trace_;
  const Gradients& gradients_;
  GraphView view_;
  Draft draft_;
  std::unordered_map<Identity, GraphIndex, IdentityHash> indices_;
  std::unordered_map<Identity, const Op*, IdentityHash> makers_;
};

}  // namespace

Graph backward_graph(const Trace& trace, const Gradients& gradients, GraphView view) {
  return BackwardBuilder(trace, gradients, view).build();
}

}  // namespace opscope
