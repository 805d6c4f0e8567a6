#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "analysis/graph/draft.h"

namespace opscope {
namespace {

bool has_word(std::string_view list, std::string_view word) {
  return fmt::format(", {}, ", list).find(fmt::format(", {}, ", word)) != std::string::npos;
}

// Once a node holds calls of models, it is named after those alone.
void join_names(GraphNode& kept, const GraphNode& other) {
  constexpr std::size_t kLongestList = 100;
  if ((kept.is_view && !other.is_view) || (kept.calls == 0 && other.calls != 0)) {
    kept.name = other.name;
    kept.is_view = false;
  } else if (!other.is_view && (kept.calls == 0 || other.calls != 0) && kept.name.size() < kLongestList &&
             !has_word(kept.name, other.name)) {
    kept.name += ", " + other.name;
  }
}

}  // namespace

void join_ops(Graph& graph, GraphNode& kept, const GraphNode& other) {
  join_names(kept, other);
  // A stack comes after the one that called it, so this finds the part that both share.
  for (GraphIndex stack = other.stack; stack != kept.stack;) {
    GraphIndex& later = stack > kept.stack ? stack : kept.stack;
    later = graph.stacks[later].caller;
  }
  kept.ops += other.ops;
  kept.calls += other.calls;
  kept.autograd_node.clear();
  if (other.gradient) kept.gradient = other.gradient;
  kept.mark = std::max(kept.mark, other.mark);
  kept.is_loss |= other.is_loss;
  if (!kept.remark) kept.remark = other.remark;
}

std::vector<GraphIndex> each_alone(const Graph& graph) {
  std::vector<GraphIndex> into(graph.nodes.size());
  std::iota(into.begin(), into.end(), 0);
  return into;
}

void keep_nodes(Graph& graph, const std::vector<bool>& kept) {
  std::vector<GraphIndex> moved(graph.nodes.size());
  GraphIndex count = 0;
  for (GraphIndex i = 0; i < moved.size(); ++i) {
    if (!kept[i]) continue;
    if (count != i) graph.nodes[count] = std::move(graph.nodes[i]);
    moved[i] = count++;
  }
  graph.nodes.resize(count);
  std::erase_if(graph.edges, [&](const GraphEdge& edge) { return !kept[edge.from] || !kept[edge.to]; });
  for (GraphEdge& edge : graph.edges) {
    edge.from = moved[edge.from];
    edge.to = moved[edge.to];
  }
}

void merge_nodes(Graph& graph, const std::vector<GraphIndex>& into, Join join) {
  std::vector<bool> kept(into.size());
  for (GraphIndex i = 0; i < into.size(); ++i) {
    kept[i] = into[i] == i;
    if (!kept[i]) join(graph, graph.nodes[into[i]], graph.nodes[i]);
  }
  if (std::ranges::count(kept, false) == 0) return;

  for (GraphEdge& edge : graph.edges) {
    edge.from = into[edge.from];
    edge.to = into[edge.to];
  }
  const auto key = [](const GraphEdge& edge) { return std::tie(edge.to, edge.from, edge.type); };
  std::ranges::stable_sort(graph.edges, {}, key);
  std::vector<GraphEdge> edges;
  for (const GraphEdge& edge : graph.edges) {
    if (edge.from == edge.to) continue;
    GraphEdge& merged = !edges.empty() && key(edges.back()) == key(edge) ? edges.back() : edges.emplace_back(edge);
    merged.nonfinite = {merged.nonfinite.nan || edge.nonfinite.nan, merged.nonfinite.inf || edge.nonfinite.inf};
    merged.on_value_path |= edge.on_value_path;
    merged.on_gradient_path |= edge.on_gradient_path;
    merged.is_loop &= edge.is_loop;
  }
  graph.edges = std::move(edges);
  keep_nodes(graph, kept);
}

void drop_empty_groups(Graph& graph) {
  std::vector<GraphIndex> moved(graph.groups.size());
  std::vector<GraphGroup> groups(1);
  std::vector<GraphIndex> unmoved;
  for (GraphNode& node : graph.nodes) {
    for (GraphIndex at = node.group; at != 0 && moved[at] == 0; at = graph.groups[at].parent) unmoved.push_back(at);
    for (; !unmoved.empty(); unmoved.pop_back()) {
      GraphGroup& group = groups.emplace_back(graph.groups[unmoved.back()]);
      group.parent = moved[group.parent];
      moved[unmoved.back()] = static_cast<GraphIndex>(groups.size() - 1);
    }
    node.group = moved[node.group];
  }
  graph.groups = std::move(groups);
}

}  // namespace opscope
