#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "analysis/graph/draft.h"

namespace opscope {
namespace {

// Views, and autograd nodes that only hand their gradient on, leave no value of their own on a path.
enum class Part : std::uint8_t { kNone, kPassive, kCarrier };

// Marks the carriers, the passive nodes between two of them, and the edges that join any of these.
void mark_path(Graph& graph, const std::vector<Part>& parts, bool GraphEdge::* on_path) {
  std::vector<bool> after_carrier(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) after_carrier[i] = parts[i] == Part::kCarrier;
  std::vector<bool> before_carrier = after_carrier;
  // The builders add the edges in the order of the nodes that they lead to.
  for (const GraphEdge& edge : graph.edges) {
    if (after_carrier[edge.from] && parts[edge.to] == Part::kPassive) after_carrier[edge.to] = true;
  }
  for (const GraphEdge& edge : graph.edges | std::views::reverse) {
    if (before_carrier[edge.to] && parts[edge.from] == Part::kPassive) before_carrier[edge.from] = true;
  }
  for (GraphEdge& edge : graph.edges) edge.*on_path = after_carrier[edge.from] && before_carrier[edge.to];
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (after_carrier[i] && before_carrier[i]) graph.nodes[i].mark = NodeMark::kOnPath;
  }
}

class Marker {
 public:
  Marker(Graph& graph, const Trace& trace, const Gradients& gradients, const GraphFindings& findings)
      : graph_(graph), trace_(trace), gradients_(gradients), findings_(findings) {
    for (const Value* value : findings.path) {
      values_.insert(value->id);
      if (value->origin != Origin::kView) ops_.insert(value->op);
    }
  }

  void mark_nonfinite() {
    std::vector<Part> parts(graph_.nodes.size());
    std::ranges::transform(graph_.nodes, parts.begin(), [&](const GraphNode& node) { return forward_part(node); });
    mark_path(graph_, parts, &GraphEdge::on_value_path);
    std::ranges::transform(graph_.nodes, parts.begin(), [&](const GraphNode& node) { return backward_part(node); });
    mark_path(graph_, parts, &GraphEdge::on_gradient_path);

    const bool is_nan = findings_.is_nan;
    const Op* const op = findings_.culprit;
    const ValueId born = findings_.born->id;
    const bool is_marked =
        blame([&](const GraphNode& node) { return node.value_id == born; }, {Remark::kEnters, is_nan}) ||
        (op != nullptr && op->node == 0 && blame_op(op->id, {Remark::kBorn, is_nan})) ||
        (op != nullptr && blame_node(op->node, {Remark::kBornInBackward, is_nan, std::string(trace_.name(*op))}));
    if (!is_marked)
      graph_.notes.push_back({is_nan ? WarningKind::kNanBornOutsideGraph : WarningKind::kInfBornOutsideGraph});
  }

  void mark_flow(const Finding& finding) {
    if (finding.kind() == FindingKind::kNoGradient) {
      blame_op(finding.op.id, {Remark::kGradientCut});
      return;
    }
    const auto& error = finding.as<BackwardError>();
    blame_node(error.node, {Remark::kBackwardRaised});
    if (error.writer) blame_op(error.writer->id, {Remark::kOverwrites});
  }

 private:
  bool is_on_path(const Value* value) const {
    const auto is_listed = [&](ValueId id) { return values_.contains(id); };
    return value != nullptr && (is_listed(value->id) || (std::ranges::any_of(value->sources, is_listed) &&
                                                         nonfinite_in(trace_, *value) != NonFiniteFlags{}));
  }

  Part forward_part(const GraphNode& node) const {
    if (node.is_source()) return is_on_path(trace_.find_value(node.value_id)) ? Part::kCarrier : Part::kNone;
    if (node.op_id != 0 && ops_.contains(node.op_id)) return Part::kCarrier;
    const Op* const op = trace_.find_op(node.op_id);
    return op != nullptr && trace_.kind(*op) == OpKind::kView ? Part::kPassive : Part::kNone;
  }

  Part backward_part(const GraphNode& drawn) const {
    const Node* const node = gradients_.covers(drawn.node_id) ? trace_.find_node(drawn.node_id) : nullptr;
    if (node == nullptr) return Part::kNone;
    const bool computes =
        std::ranges::any_of(gradients_.ops_of(*node), [&](const Op* op) { return ops_.contains(op->id); });
    const bool keeps = node->key.leaf != 0 && is_on_path(gradients_.of_leaf(identity_of(trace_, node->key)));
    if (computes || keeps) return Part::kCarrier;
    return gradients_.only_hands_on(*node) ? Part::kPassive : Part::kNone;
  }

  template <class Test>
  bool blame(const Test& test, const Remark& remark) {
    const auto found = std::ranges::find_if(graph_.nodes, test);
    if (found == graph_.nodes.end()) return false;
    found->mark = NodeMark::kCulprit;
    found->remark = remark;
    return true;
  }

  bool blame_op(OpId id, const Remark& remark) {
    return id != 0 && blame([&](const GraphNode& node) { return node.op_id == id; }, remark);
  }

  // The nodes of a nested backward pass have no forward op of their own in the picture.
  bool blame_node(NodeId id, const Remark& remark) {
    for (const Node* node = trace_.find_node(id); node != nullptr;
         node = node->enclosing < node->id ? trace_.find_node(node->enclosing) : nullptr) {
      if (blame([&](const GraphNode& drawn) { return drawn.node_id == node->id; }, remark)) return true;
      if (blame_op(node->forward_op, remark)) return true;
    }
    return false;
  }

  Graph& graph_;
  const Trace& trace_;
  const Gradients& gradients_;
  const GraphFindings& findings_;
  std::unordered_set<ValueId> values_;
  std::unordered_set<OpId> ops_;
};

}  // namespace

void mark_findings(Graph& graph, const Trace& trace, const Gradients& gradients, const GraphFindings& findings) {
  Marker marker(graph, trace, gradients, findings);
  if (findings.born != nullptr) marker.mark_nonfinite();
  for (const Finding& finding : findings.flow) marker.mark_flow(finding);
}

}  // namespace opscope
