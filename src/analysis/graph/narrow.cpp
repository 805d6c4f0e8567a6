#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "analysis/graph/draft.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/selection.h"
#include "base/suggest.h"

namespace opscope {
namespace {

// Keeps the chosen ops, the tensors that they use, and their other neighbours as such.
void keep_with_neighbours(Graph& graph, const std::vector<bool>& chosen) {
  std::vector<bool> kept = chosen;
  for (const GraphEdge& edge : graph.edges) {
    if (chosen[edge.from] == chosen[edge.to]) continue;
    const GraphIndex neighbour = chosen[edge.from] ? edge.to : edge.from;
    kept[neighbour] = true;
    graph.nodes[neighbour].is_outside = !graph.nodes[neighbour].is_source();
  }
  std::erase_if(graph.edges, [&](const GraphEdge& edge) { return !chosen[edge.from] && !chosen[edge.to]; });
  keep_nodes(graph, kept);
}

bool passes_through(const Graph& graph, GraphIndex stack, std::string_view file, std::uint64_t line) {
  for (; stack != 0; stack = graph.stacks[stack].caller) {
    const SourceFrame& frame = graph.frames[graph.stacks[stack].frame];
    if (frame.line != line || !frame.file.ends_with(file)) continue;
    if (frame.file.size() == file.size() || frame.file[frame.file.size() - file.size() - 1] == '/') return true;
  }
  return false;
}

bool is_centre(const Graph& graph, const Trace& trace, const GraphNode& node, const std::string& centre) {
  if (centre == "diagnosis") return node.mark == NodeMark::kCulprit;
  if (const auto id = parse_number<std::uint64_t>(centre)) {
    const Op* const op = trace.find_op(*id);
    return op != nullptr && (node.op_id == op->id || (op->node != 0 && node.node_id == op->node));
  }
  const auto colon = centre.rfind(':');
  if (const auto line =
          colon == std::string::npos ? std::nullopt : parse_number<std::uint64_t>(centre.substr(colon + 1))) {
    return !node.is_source() && passes_through(graph, node.stack, std::string_view(centre).substr(0, colon), *line);
  }
  const NameFilter filter{{centre}};
  const Op* const op = trace.find_op(node.op_id);
  if (node.is_source()) return filter.admits_module(node.name);
  return filter.admits_op(node.name) || (!node.autograd_node.empty() && filter.admits_op(node.autograd_node)) ||
         (op != nullptr && filter.admits_op(trace.name(*op)));
}

}  // namespace

ModuleId module_of(const Trace& trace, const GraphNode& node) {
  if (const Op* op = trace.find_op(node.op_id)) return op->module;
  const Node* const autograd_node = trace.find_node(node.node_id);
  return autograd_node == nullptr ? 0 : autograd_node->module;
}

void narrow_to_modules(Graph& graph, const Trace& trace, const std::vector<std::string>& patterns) {
  std::vector<bool> admitted(trace.modules.size());
  std::vector<std::string_view> paths;
  for (std::size_t id = 1; id < admitted.size(); ++id) {
    const Module& module = trace.modules[id];
    admitted[id] =
        NameFilter{patterns}.admits_module(paths.emplace_back(trace.text(module.path)), trace.text(module.root_type));
  }
  std::vector<bool> chosen(graph.nodes.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    chosen[i] = !graph.nodes[i].is_source() && admitted[module_of(trace, graph.nodes[i])];
  }
  if (std::ranges::count(chosen, true) == 0) {
    constexpr std::size_t kMostListed = 12;
    std::string advice = paths.empty() ? "no module was called" : suggest(patterns.front(), paths);
    if (!advice.starts_with("did you") && paths.size() > kMostListed) {
      advice = fmt::format("paths look like {}", fmt::join(std::span(paths).first(kMostListed), ", "));
    }
    throw Error(fmt::format("nothing of step {} ran in a module that matches '{}'; {}", graph.step,
                            fmt::join(patterns, "' or '"), advice));
  }
  keep_with_neighbours(graph, chosen);
}

void narrow_to_block(Graph& graph, const Trace& trace, const SequenceRange& block) {
  std::vector<bool> chosen(graph.nodes.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    // A checkpoint's nested backward pass belongs to the block that made the checkpoint.
    const Node* node = graph.nodes[i].is_source() ? nullptr : trace.find_node(graph.nodes[i].node_id);
    while (node != nullptr && !block.contains(node->key)) {
      node = node->enclosing < node->id ? trace.find_node(node->enclosing) : nullptr;
    }
    chosen[i] = node != nullptr;
  }
  if (std::ranges::count(chosen, true) == 0) throw Error("the backward pass ran none of the block's nodes");
  keep_with_neighbours(graph, chosen);
}

void narrow_around(Graph& graph, const Trace& trace, const std::string& centre, std::uint64_t radius) {
  std::vector<std::vector<GraphIndex>> earlier(graph.nodes.size());
  std::vector<std::vector<GraphIndex>> later(graph.nodes.size());
  for (const GraphEdge& edge : graph.edges) {
    earlier[edge.to].push_back(edge.from);
    later[edge.from].push_back(edge.to);
  }
  std::vector<GraphIndex> centres;
  for (GraphIndex i = 0; i < graph.nodes.size(); ++i) {
    if (is_centre(graph, trace, graph.nodes[i], centre)) centres.push_back(i);
  }
  if (centres.empty() && centre == "diagnosis") {
    throw Error(fmt::format("no finding of `opscope diagnose` lies in this graph of step {}", graph.step));
  }
  if (centres.empty()) {
    throw Error(
        fmt::format("nothing in this graph of step {} matches '{}'; --around takes diagnosis, an op's id "
                    "from `opscope show`, a name such as softmax, or FILE:LINE",
                    graph.step, centre));
  }

  // Upstream and downstream are walked apart, or a mask that all layers read would bring in all of them.
  std::vector<bool> chosen(graph.nodes.size());
  for (const auto* neighbours : {&earlier, &later}) {
    std::vector<bool> seen(graph.nodes.size());
    std::deque<std::pair<GraphIndex, std::uint64_t>> pending;
    for (const GraphIndex node : centres) pending.emplace_back(node, 0);
    while (!pending.empty()) {
      const auto [node, distance] = pending.front();
      pending.pop_front();
      if (seen[node]) continue;
      seen[node] = chosen[node] = true;
      for (const GraphIndex next : (*neighbours)[node]) {
        if (graph.nodes[next].is_view) {
          pending.emplace_front(next, distance);
        } else if (distance + 1 < radius) {
          pending.emplace_back(next, distance + 1);
        }
      }
    }
  }
  keep_with_neighbours(graph, chosen);
}

}  // namespace opscope
