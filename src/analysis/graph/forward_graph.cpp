#include <algorithm>

#include "analysis/graph/draft.h"
#include "base/selection.h"

namespace opscope {
namespace {

constexpr GraphIndex kLeftOut = ~GraphIndex{0};

bool is_model_work(const Op& op) { return op.module != 0 || op.created_node != 0; }

// Finds the ops that fill parameters and buffers, and those that serve nothing else.
std::vector<bool> find_setup(const Trace& trace, std::span<const Op> ops) {
  std::vector<bool> is_setup(ops.size());
  std::unordered_map<OpId, bool> serves_only_setup;
  for (std::size_t i = ops.size(); i-- > 0;) {
    const Op& op = ops[i];
    if (op.phase != Phase::kForward) continue;
    const bool fills_state = !op.outputs.empty() && std::ranges::all_of(op.outputs, [&](const Port& port) {
      const Value* const output = trace.find_value(port.value);
      return output != nullptr && trace.label(*output) != nullptr;
    });
    const auto served = serves_only_setup.find(op.id);
    is_setup[i] = !is_model_work(op) && (fills_state || (served != serves_only_setup.end() && served->second));
    for (const Port& port : op.inputs) {
      const Value* const input = trace.find_value(port.value);
      if (input != nullptr) serves_only_setup.try_emplace(input->op, true).first->second &= is_setup[i];
    }
  }
  return is_setup;
}

// Leaves out what has no connection with the model, such as the making of a data set for later steps.
void drop_strays(Graph& graph, const Trace& trace) {
  std::vector<GraphIndex> leaders = each_alone(graph);
  const auto leader_of = [&](GraphIndex node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  };
  for (const GraphEdge& edge : graph.edges) leaders[leader_of(edge.to)] = leader_of(edge.from);
  std::vector<bool> kept(graph.nodes.size());
  for (GraphIndex i = 0; i < kept.size(); ++i) {
    const GraphNode& node = graph.nodes[i];
    if (node.is_loss || (!node.is_source() && is_model_work(*trace.find_op(node.op_id)))) kept[leader_of(i)] = true;
  }
  if (std::ranges::count(kept, true) == 0) return;
  for (GraphIndex i = 0; i < kept.size(); ++i) kept[i] = kept[leader_of(i)];
  keep_nodes(graph, kept);
}

class ForwardBuilder {
 public:
  ForwardBuilder(const Trace& trace, std::span<const Op> ops, const Gradients& gradients)
      : trace_(trace),
        ops_(ops),
        gradients_(gradients),
        draft_(trace, GraphView::kJoined),
        indices_(ops.size(), kLeftOut) {}

  Graph build(bool with_setup) && {
    const auto is_setup = with_setup ? std::vector<bool>(ops_.size()) : find_setup(trace_, ops_);
    draft_.graph().nodes.reserve(ops_.size());
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      if (ops_[i].phase == Phase::kForward && !is_setup[i]) indices_[i] = add_op(ops_[i]);
    }
    for (const Node& node : gradients_.nodes()) add_autograd_node(node);
    for (const Node& node : trace_.nodes) {
      if (GraphNode* maker = node_of(node.forward_op)) maker->is_trained = true;
    }
    for (const Mark& mark : trace_.marks) {
      const Value* const loss = mark.kind == MarkKind::kLoss ? trace_.find_value(mark.value) : nullptr;
      if (GraphNode* maker = loss == nullptr ? nullptr : node_of(loss->op)) maker->is_loss = true;
    }
    if (!with_setup) drop_strays(draft_.graph(), trace_);
    return std::move(draft_.graph());
  }

 private:
  GraphIndex index_of_op(OpId id) const {
    const Op* const op = trace_.find_op(id);
    const bool is_within = op != nullptr && !ops_.empty() && op >= &ops_.front() && op <= &ops_.back();
    return is_within ? indices_[static_cast<std::size_t>(op - ops_.data())] : kLeftOut;
  }

  GraphNode* node_of(OpId id) {
    const GraphIndex index = index_of_op(id);
    return index == kLeftOut ? nullptr : &draft_.graph().nodes[index];
  }

  GraphIndex add_op(const Op& op) {
    const std::string_view name = short_op_name(trace_.name(op));
    // torch.tensor() detaches its result in place, which is not worth drawing.
    const bool cuts_gradient = trace_.meaning(op).role == OpRole::kDetach && !trace_.meaning(op).has(kInPlace);
    const GraphIndex index = draft_.add({.name = std::string(name),
                                         .stack = op.stack,
                                         .is_view = trace_.kind(op) == OpKind::kView && !cuts_gradient,
                                         .op_id = op.id});
    for (const Port& port : op.inputs) {
      const Value* const input = is_used(trace_, op, port) ? trace_.find_value(port.value) : nullptr;
      if (input == nullptr) continue;
      for (const Value* part : written_values(trace_, *input)) {
        GraphIndex from = index_of_op(part->op);
        if (from == kLeftOut) from = add_tensor(trace_.label(*input) != nullptr ? *input : *part, op);
        draft_.graph().edges.push_back({from, index, draft_.type_of(input), nonfinite_in(trace_, *input)});
      }
    }
    return index;
  }

  GraphIndex add_tensor(const Value& value, const Op& reader) {
    const Identity identity = identity_of(trace_, value);
    const auto [entry, is_new] = tensors_.try_emplace(identity);
    if (is_new) {
      GraphNode node = draft_.tensor_node(value, reader.stack);
      const Value* const gradient = gradients_.of_leaf(identity);
      node.gradient = norm_of(trace_, {&gradient, 1});
      entry->second = draft_.add(std::move(node));
    }
    return entry->second;
  }

  void add_autograd_node(const Node& node) {
    if (node.key.leaf != 0) {
      const auto tensor = tensors_.find(identity_of(trace_, node.key));
      if (tensor != tensors_.end()) draft_.graph().nodes[tensor->second].node_id = node.id;
      return;
    }
    const auto makers = forward_ops_of(trace_, node, next_function_);
    if (node.function_op != 0) next_function_ = node.function_op;
    GraphNode* const target = makers.empty() ? nullptr : node_of(makers.back()->id);
    if (target == nullptr) return;
    // One op can make several nodes, as when it writes to a view. The last is that of its result.
    const Node* const known = trace_.find_node(target->node_id);
    if (known != nullptr && known->key.sequence > node.key.sequence) return;
    target->node_id = node.id;
    target->autograd_node = trace_.text(node.name);
    target->gradient = gradients_.norm(node);
  }

  const Trace& trace_;
  std::span<const Op> ops_;
  const Gradients& gradients_;
  Draft draft_;
  std::vector<GraphIndex> indices_;
  std::unordered_map<Identity, GraphIndex, IdentityHash> tensors_;
  OpId next_function_ = 0;  // the first op of the custom function whose node ran last
};

}  // namespace

Graph forward_graph(const Trace& trace, std::span<const Op> ops, const Gradients& gradients, bool with_setup) {
  return ForwardBuilder(trace, ops, gradients).build(with_setup);
}

}  // namespace opscope
