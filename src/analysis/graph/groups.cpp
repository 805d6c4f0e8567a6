#include <algorithm>
#include <utility>

#include "analysis/graph/draft.h"

namespace opscope {
namespace {

// For each module, the nearest one above it that was called. Containers such as ModuleList never are.
std::vector<ModuleId> find_parents(const Trace& trace) {
  std::map<std::pair<TextId, std::string_view>, ModuleId> by_path;
  for (const Module& module : std::span(trace.modules).subspan(1)) {
    by_path.try_emplace({module.root_type, trace.text(module.path)}, module.id);
  }
  std::vector<ModuleId> parents(trace.modules.size());
  for (const Module& module : std::span(trace.modules).subspan(1)) {
    const std::string_view root = trace.text(module.root_type);
    for (std::string_view path = trace.text(module.path); path != root && parents[module.id] == 0;) {
      const auto dot = root.find('.') == std::string_view::npos ? path.rfind('.') : std::string_view::npos;
      path = dot == std::string_view::npos ? root : path.substr(0, dot);
      if (const auto found = by_path.find({module.root_type, path}); found != by_path.end()) {
        parents[module.id] = found->second;
      }
    }
  }
  return parents;
}

// For each stack, the part of it that called the outermost module. Two models of one class differ in nothing else.
std::vector<StackId> find_model_calls(const Trace& trace) {
  std::vector<StackId> calls(trace.stacks.size());
  for (const Stack& stack : std::span(trace.stacks).subspan(1)) {
    const bool calls_module = trace.text(trace.frames[stack.frame].function) == "_call_impl";
    calls[stack.id] = calls[stack.caller] == 0 && calls_module ? stack.caller : calls[stack.caller];
  }
  return calls;
}

}  // namespace

// A group is an unbroken run of ops within one module, so a module that is called twice has two. Merging such runs
// never makes a cycle.
void group_by_module(Graph& graph, const Trace& trace) {
  const std::vector<ModuleId> parents = find_parents(trace);
  const std::vector<StackId> model_calls = find_model_calls(trace);
  std::vector<std::pair<ModuleId, GraphIndex>> open;  // outermost first
  std::vector<ModuleId> wanted;
  StackId model_call = 0;
  for (GraphNode& node : graph.nodes) {
    if (node.is_source()) continue;
    wanted.clear();
    for (ModuleId id = module_of(trace, node); id != 0; id = parents[id]) wanted.push_back(id);
    std::ranges::reverse(wanted);
    const bool is_same_call = std::exchange(model_call, model_calls[node.stack]) == model_calls[node.stack];
    // After model.forward(x) the outermost module is not on the stack, and its parts are called from many lines.
    const bool is_root_called = !wanted.empty() && trace.modules[wanted[0]].path == trace.modules[wanted[0]].root_type;
    std::size_t shared = 0;
    while (shared < std::min(open.size(), wanted.size()) && open[shared].first == wanted[shared]) ++shared;
    open.resize(is_same_call || !is_root_called ? shared : 0);
    while (open.size() < wanted.size()) {
      const Module& module = trace.modules[wanted[open.size()]];
      graph.groups.push_back({open.empty() ? 0 : open.back().second, std::string(trace.text(module.path)),
                              std::string(trace.text(module.type))});
      open.emplace_back(module.id, graph.groups.size() - 1);
    }
    node.group = open.empty() ? 0 : open.back().second;
  }
  // A tensor goes with the first op that uses it.
  std::vector<bool> is_placed(graph.nodes.size());
  for (const GraphEdge& edge : graph.edges) {
    GraphNode& source = graph.nodes[edge.from];
    if (!source.is_source() || is_placed[edge.from]) continue;
    is_placed[edge.from] = true;
    const bool is_state =
        source.kind != NodeKind::kInput && source.kind != NodeKind::kUnreached && source.name != "leaf";
    if (is_state) source.group = graph.nodes[edge.to].group;
    if (source.kind != NodeKind::kUnreached) source.stack = graph.nodes[edge.to].stack;
  }
}

}  // namespace opscope
