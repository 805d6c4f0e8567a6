// Keeps one call of each trained model open, and merges what lies between: collating, generation, metrics and the
// other micro-batches.
#include <algorithm>
#include <set>
#include <utility>

#include "analysis/graph/draft.h"
#include "base/hashing.h"

namespace opscope {
namespace {

constexpr std::size_t kMostInputsOfMerged = 2;
constexpr std::size_t kMostSharedTensors = 4;

class Outliner {
 public:
  explicit Outliner(Graph& graph) : graph_(graph), calls_(graph.groups.size()), is_open_(graph.groups.size()) {
    for (GraphIndex i = 1; i < calls_.size(); ++i) calls_[i] = outermost_module(i);
  }

  bool run() && {
    open_calls();
    if (std::ranges::count(is_open_, true) == 0) return false;
    const std::vector<GraphIndex> into = find_runs();
    detach_tensors(into);
    merge_nodes(graph_, into, join_ops);
    drop_unread_tensors();
    drop_empty_groups(graph_);
    return true;
  }

 private:
  struct Call {
    std::set<std::uint64_t> modules;
    bool trains = false;
    bool has_culprit = false;
  };

  GraphIndex outermost_module(GraphIndex group) const {
    GraphIndex found = 0;
    for (; group != 0; group = graph_.groups[group].parent) {
      if (!graph_.groups[group].path.empty()) found = group;
    }
    return found;
  }

  // Calls that run the same modules are alike, whatever their shapes. The culprit's stands for them, or the first.
  void open_calls() {
    std::map<GraphIndex, Call> calls;
    for (const GraphNode& node : graph_.nodes) {
      if (node.is_source() || calls_[node.group] == 0) continue;
      Call& call = calls[calls_[node.group]];
      call.modules.insert(hash_text(graph_.groups[node.group].type));
      call.trains |= node.is_trained || node.node_id != 0;
      call.has_culprit |= node.mark == NodeMark::kCulprit;
    }
    const bool any_trains = std::ranges::any_of(calls, [](const auto& entry) { return entry.second.trains; });
    std::set<std::pair<std::string, std::set<std::uint64_t>>> shown;
    for (const bool of_culprit : {true, false}) {
      for (const auto& [group, call] : calls) {
        if (call.has_culprit != of_culprit || (!of_culprit && call.trains != any_trains)) continue;
        if (!shown.emplace(graph_.groups[group].path, call.modules).second && !of_culprit) continue;
        for (GraphIndex at = group; at != 0; at = graph_.groups[at].parent) is_open_[at] = true;
      }
    }
  }

  bool is_in_open_call(const GraphNode& node) const { return calls_[node.group] != 0 && is_open_[calls_[node.group]]; }

  // Consecutive ops are merged, which never makes a cycle. The first loss ends its run, so that it can be seen.
  std::vector<GraphIndex> find_runs() {
    std::vector<GraphIndex> into = each_alone(graph_);
    GraphIndex first = 0;
    bool begins_run = true;
    GraphIndex last_call = 0;
    bool has_loss = false;
    for (GraphIndex i = 0; i < into.size(); ++i) {
      GraphNode& node = graph_.nodes[i];
      if (node.is_source()) continue;
      if (is_in_open_call(node) || node.mark == NodeMark::kCulprit) {
        begins_run = true;
        continue;
      }
      const GraphIndex call = calls_[node.group];
      if (call != 0) node.name = graph_.groups[call].type;
      node.calls = call != 0 && call != last_call ? 1 : 0;
      node.is_view &= call == 0;
      last_call = call;
      for (node.group = call != 0 ? call : node.group; node.group != 0 && !is_open_[node.group];
           node.group = graph_.groups[node.group].parent) {
        node.calls *= graph_.groups[node.group].repeats;
      }
      if (begins_run || graph_.nodes[first].group != node.group) first = i;
      into[i] = first;
      begins_run = node.is_loss && !std::exchange(has_loss, true);
    }
    return into;
  }

  // A parameter or buffer goes with the first open call that uses it, or else with its first reader.
  void detach_tensors(const std::vector<GraphIndex>& into) {
    std::map<GraphIndex, GraphIndex> readers;
    for (const bool is_open : {true, false}) {
      for (const GraphEdge& edge : graph_.edges) {
        if (graph_.nodes[edge.from].is_source() && is_in_open_call(graph_.nodes[edge.to]) == is_open)
          readers.try_emplace(edge.from, edge.to);
      }
    }
    const bool shows_sharing = count_shared(readers) <= kMostSharedTensors;
    std::map<GraphIndex, std::set<GraphIndex>> inputs;
    std::erase_if(graph_.edges, [&](const GraphEdge& edge) {
      GraphNode& tensor = graph_.nodes[edge.from];
      if (!tensor.is_source()) return false;
      const GraphIndex first = readers.at(edge.from);
      const GraphNode& reader = graph_.nodes[edge.to];
      const bool is_state =
          tensor.group != 0 || tensor.kind == NodeKind::kParameter || tensor.kind == NodeKind::kBuffer;
      if (tensor.group != 0) tensor.group = graph_.nodes[first].group;
      if (tensor.mark != NodeMark::kNone) return false;
      if (is_state) {
        if (!is_in_open_call(reader)) return into[edge.to] != into[first];
        return shows_sharing ? calls_[reader.group] != calls_[graph_.nodes[first].group] : edge.to != first;
      }
      if (is_in_open_call(reader) || reader.mark == NodeMark::kCulprit) return false;
      std::set<GraphIndex>& read = inputs[into[edge.to]];
      if (read.size() < kMostInputsOfMerged) read.insert(edge.from);
      return !read.contains(edge.from);
    });
  }

  // Of the parameters and buffers, those that several modules of one open call read.
  std::size_t count_shared(const std::map<GraphIndex, GraphIndex>& first_readers) const {
    std::set<GraphIndex> shared;
    for (const GraphEdge& edge : graph_.edges) {
      if (!graph_.nodes[edge.from].is_source() || graph_.nodes[edge.from].group == 0) continue;
      const GraphNode& reader = graph_.nodes[edge.to];
      const GraphNode& first = graph_.nodes[first_readers.at(edge.from)];
      if (is_in_open_call(reader) && calls_[reader.group] == calls_[first.group] && reader.group != first.group)
        shared.insert(edge.from);
    }
    return shared.size();
  }

  void drop_unread_tensors() {
    std::vector<bool> kept(graph_.nodes.size());
    for (std::size_t i = 0; i < kept.size(); ++i)
      kept[i] = !graph_.nodes[i].is_source() || graph_.nodes[i].mark != NodeMark::kNone;
    for (const GraphEdge& edge : graph_.edges) kept[edge.from] = kept[edge.to] = true;
    keep_nodes(graph_, kept);
  }

  Graph& graph_;
  std::vector<GraphIndex> calls_;  // for each group, the outermost module around it
  std::vector<bool> is_open_;      // an open call, or a sequence around one
};

}  // namespace

bool outline(Graph& graph) { return Outliner(graph).run(); }

void merge_long_runs(Graph& graph) {
  constexpr std::size_t kShortestMerged = 3;
  std::vector<GraphIndex> into = each_alone(graph);
  std::vector<GraphIndex> run;
  const auto end_run = [&] {
    for (const GraphIndex node : run) into[node] = run.size() >= kShortestMerged ? run.front() : node;
    run.clear();
  };
  for (GraphIndex i = 0; i < into.size(); ++i) {
    const GraphNode& node = graph.nodes[i];
    if (node.is_source()) continue;
    const bool stands_alone = node.mark == NodeMark::kCulprit || module_around(graph, node.group) == nullptr;
    if (stands_alone || (!run.empty() && graph.nodes[run.front()].group != node.group)) end_run();
    if (!stands_alone) run.push_back(i);
  }
  end_run();
  merge_nodes(graph, into, join_ops);
}

void thin_edges(Graph& graph) {
  std::set<std::pair<GraphIndex, GraphIndex>> drawn;
  std::erase_if(graph.edges, [&](const GraphEdge& edge) {
    const bool is_marked = edge.on_value_path || edge.on_gradient_path;
    return !drawn.emplace(edge.from, edge.is_loop ? edge.from : edge.to).second && !is_marked;
  });
}

}  // namespace opscope
