#include <fmt/core.h>

#include <algorithm>

#include "report/graph/graph_words.h"
#include "report/html/sections.h"
#include "report/text.h"
#include "report/warning_text.h"
#include "trace/trace.h"

namespace opscope::html {
namespace {

constexpr std::string_view kKinds[] = {"op", "parameter", "buffer", "input", "unreached"};
constexpr std::string_view kMarks[] = {"", "path", "culprit"};
constexpr std::size_t kMostEdgesPerNode = 4;

Json node_row(const Trace& trace, const Graph& graph, const GraphNode& node, Pools& pools) {
  const Value* const value = node.is_source() ? trace.find_value(node.value_id) : nullptr;
  const bool is_one_op = !node.is_source() && node.ops == 1;
  return Json::array({pools.text(kKinds[static_cast<std::size_t>(node.kind)]), pools.text(node.name), node.group,
                      is_one_op ? node.op_id : 0, value == nullptr ? 0 : pools.tensor(summarize(trace, *value)),
                      pools.stack(graph.frames_of(node.stack)), pools.frame(graph.line(node.stack)),
                      pools.text(node.autograd_node), pools.text(node.gradient ? norm_text(*node.gradient) : ""),
                      pools.text(kMarks[static_cast<std::size_t>(node.mark)]),
                      pools.text(!node.remark && node.is_loss ? "the loss" : remark_text(node)), node.copies});
}

std::string_view edge_mark(const GraphEdge& edge) {
  return edge.on_value_path || edge.on_gradient_path ? "path" : edge.nonfinite != NonFiniteFlags{} ? "nonfinite" : "";
}

}  // namespace

Json graph_data(const ProcessView& view, const SizeBudget& budget, Pools& pools) {
  if (!view.graph) return {{"note", fmt::format("There is no graph: {}.", printable(view.why_no_graph))}};
  const Graph& graph = *view.graph;
  if (graph.nodes.size() > budget.graph_nodes || graph.edges.size() > kMostEdgesPerNode * budget.graph_nodes) {
    return {{"note", fmt::format("The graph of step {} has {} and is left out. `opscope graph` draws a part of it "
                                 "with --module or --around.",
                                 graph.step, counted(graph.nodes.size(), "node"))}};
  }
  Json groups = Json::array();
  for (const GraphGroup& group : graph.groups) {
    groups.push_back({group.parent, pools.text(group.path), pools.text(group.type), group.repeats});
  }
  Json nodes = Json::array();
  for (const GraphNode& node : graph.nodes) nodes.push_back(node_row(*view.trace, graph, node, pools));
  Json edges = Json::array();
  for (const GraphEdge& edge : graph.edges) {
    if (!edge.is_loop) edges.push_back({edge.from, edge.to, pools.text(edge_mark(edge))});
  }
  std::string note;
  for (const std::string& each : warning_texts(graph.notes)) note += fmt::format("Note: {}. ", printable(each));
  return {{"note", note},
          {"has_culprit", std::ranges::count(graph.nodes, NodeMark::kCulprit, &GraphNode::mark) != 0},
          {"groups", packed({"parent", "@path", "@type", "repeats"}, std::move(groups))},
          {"nodes", packed({"@kind", "@name", "group", "op", "tensor", "stack", "line", "@autograd_node", "@gradient",
                            "@mark", "@remark", "copies"},
                           std::move(nodes))},
          {"edges", packed({"from", "to", "@mark"}, std::move(edges))}};
}

}  // namespace opscope::html
