#include <algorithm>
#include <limits>

#include "analysis/graph/draft.h"

namespace opscope {
namespace {

// What fits a screen or two and can still be read.
constexpr std::size_t kMostNodes = 149;
constexpr std::size_t kMostRows = 28;
// A picture that is too tall is still better than one with fewer nodes than this.
constexpr std::size_t kFewestNodes = 8;

constexpr std::uint64_t kAnyDepth = std::numeric_limits<std::uint64_t>::max();

void join_parameter(Graph& /*graph*/, GraphNode& kept, const GraphNode& tensor) {
  if (tensor.kind == NodeKind::kParameter) kept.parameters.push_back({tensor.name, tensor.type, tensor.gradient});
}

// A view goes into the node that it shows, and its readers' edges still say in which shape.
void pass_over_views(Graph& graph) {
  std::vector<GraphIndex> inputs(graph.nodes.size());
  std::vector<GraphIndex> into = each_alone(graph);
  for (const GraphEdge& edge : graph.edges) ++inputs[edge.to];
  for (const GraphEdge& edge : graph.edges) {
    const GraphNode& node = graph.nodes[edge.to];
    const bool stays = node.mark == NodeMark::kCulprit || node.is_loss || node.is_outside;
    if (node.is_view && inputs[edge.to] == 1 && !stays && !edge.is_loop) into[edge.to] = into[edge.from];
  }
  merge_nodes(graph, into, [](Graph&, GraphNode&, const GraphNode&) {});
}

// For each stack, the part of it up to the line of the innermost module's forward(), or else of the user's code.
std::vector<GraphIndex> find_lines(const Graph& graph) {
  std::vector<GraphIndex> lines(graph.stacks.size());
  std::vector<bool> is_in_forward(graph.stacks.size());
  for (GraphIndex i = 1; i < lines.size(); ++i) {
    const auto [caller, frame_index] = graph.stacks[i];
    const SourceFrame& frame = graph.frames[frame_index];
    const bool calls_module = frame.function == "_call_impl";
    const bool is_settled = is_in_forward[caller] && !calls_module;
    is_in_forward[i] = is_settled || frame.function == "forward";
    lines[i] =
        !is_settled && (is_in_forward[i] || calls_module || frame.owner != CodeOwner::kFramework) ? i : lines[caller];
  }
  return lines;
}

// For each group, the one that is drawn as a single node in its place, or 0. A culprit's modules stay open, unless
// the user chose the depth.
std::vector<GraphIndex> find_closed(const Graph& graph, bool closes_leaves, std::uint64_t depth, bool spares_culprit) {
  std::vector<bool> is_leaf(graph.groups.size(), true);
  std::vector<bool> is_spared(graph.groups.size());
  for (const GraphNode& node : graph.nodes) {
    const bool spares = node.is_outside || (spares_culprit && node.mark == NodeMark::kCulprit);
    for (GraphIndex at = spares ? node.group : 0; at != 0; at = graph.groups[at].parent) is_spared[at] = true;
  }
  for (std::size_t i = graph.groups.size(); i-- > 1;) {
    if (!graph.groups[i].path.empty() || !is_leaf[i]) is_leaf[graph.groups[i].parent] = false;
  }
  std::vector<GraphIndex> closed(graph.groups.size());
  std::vector<std::uint64_t> levels(graph.groups.size());  // 1 for the outermost module
  for (GraphIndex i = 1; i < closed.size(); ++i) {
    const GraphGroup& group = graph.groups[i];
    levels[i] = levels[group.parent] + (group.path.empty() ? 0 : 1);
    const bool closes = !group.path.empty() && !is_spared[i] && (levels[i] > depth || (closes_leaves && is_leaf[i]));
    closed[i] = closed[group.parent] != 0 ? closed[group.parent] : closes ? i : 0;
  }
  return closed;
}

void merge_runs(Graph& graph, const std::vector<GraphIndex>& closed, bool by_line) {
  const std::vector<GraphIndex> lines = by_line ? find_lines(graph) : std::vector<GraphIndex>();
  std::vector<GraphIndex> into = each_alone(graph);
  const GraphNode* first = nullptr;
  for (GraphIndex i = 0; i < into.size(); ++i) {
    GraphNode& node = graph.nodes[i];
    const bool is_closed = closed[node.group] != 0;
    if (is_closed) node.group = closed[node.group];
    if (node.is_source()) continue;
    const auto stands_alone = [](const GraphNode& op) { return op.mark == NodeMark::kCulprit || op.is_outside; };
    const bool shares_line = first != nullptr && by_line && node.stack != 0 &&
                             lines[first->stack] == lines[node.stack] && !stands_alone(*first) && !stands_alone(node);
    if (first == nullptr || first->group != node.group || !(is_closed || shares_line)) first = &node;
    into[i] = static_cast<GraphIndex>(first - graph.nodes.data());
  }
  merge_nodes(graph, into, join_ops);
}

// A parameter or buffer with one user goes into it. So does any in a closed module that only that module uses.
void absorb_tensors(Graph& graph, const std::vector<GraphIndex>& closed, bool everywhere) {
  std::vector<GraphIndex> into = each_alone(graph);
  std::vector<bool> is_shared(graph.nodes.size());
  for (const GraphEdge& edge : graph.edges) {
    const GraphNode& tensor = graph.nodes[edge.from];
    const bool is_state =
        tensor.kind == NodeKind::kBuffer || (tensor.kind == NodeKind::kParameter && tensor.name != "leaf");
    if (!is_state || tensor.mark != NodeMark::kNone || (!everywhere && closed[tensor.group] == 0)) continue;
    if (into[edge.from] != edge.from && into[edge.from] != edge.to) is_shared[edge.from] = true;
    into[edge.from] = edge.to;
  }
  for (GraphIndex i = 0; i < into.size(); ++i) {
    if (is_shared[i]) into[i] = i;
    GraphNode& node = graph.nodes[i];
    // What stays stands beside a module that is drawn as one node, rather than in a box with it.
    if (node.is_source() && into[i] == i && closed[node.group] != 0) node.group = graph.groups[node.group].parent;
  }
  merge_nodes(graph, into, join_parameter);
}

struct Level {
  GraphDetail detail;
  std::uint64_t depth;
  bool is_outline = false;
};

Graph at_level(Graph graph, Level level, bool spares_culprit) {
  const bool by_line = level.detail != GraphDetail::kOps;
  const auto closed = find_closed(graph, level.detail == GraphDetail::kModules, level.depth, spares_culprit);
  if (by_line) pass_over_views(graph);
  merge_runs(graph, closed, by_line);
  if (level.is_outline && level.detail == GraphDetail::kModules) merge_long_runs(graph);
  absorb_tensors(graph, closed, by_line);
  drop_empty_groups(graph);
  return graph;
}

// The length of the longest path.
std::size_t count_rows(const Graph& graph) {
  std::vector<std::size_t> rows(graph.nodes.size(), 1);
  for (const GraphEdge& edge : graph.edges) {
    if (!edge.is_loop) rows[edge.to] = std::max(rows[edge.to], rows[edge.from] + 1);
  }
  return rows.empty() ? 0 : std::ranges::max(rows);
}

std::vector<Level> levels_to_try(const Graph& graph, const GraphRequest& request) {
  const std::optional<std::uint64_t> depth = request.depth;
  const std::uint64_t deepest = depth.value_or(kAnyDepth);
  if (request.detail) return {{*request.detail, deepest}};
  // What was asked for by name is not merged away.
  const bool outlines = request.folds && request.modules.empty() && request.around.empty() && !request.block;
  std::vector<Level> levels{{GraphDetail::kOps, deepest}, {GraphDetail::kLines, deepest}};
  if (outlines) levels.push_back({GraphDetail::kLines, deepest, true});
  levels.push_back({GraphDetail::kModules, deepest, outlines});
  std::vector<std::uint64_t> depths(graph.groups.size());
  for (std::size_t i = 1; i < depths.size(); ++i) {
    depths[i] = depths[graph.groups[i].parent] + (graph.groups[i].path.empty() ? 0 : 1);
  }
  for (std::uint64_t each = depth ? 0 : std::ranges::max(depths); each > 2; --each) {
    levels.push_back({GraphDetail::kModules, each - 2, outlines});
  }
  return levels;
}

Warning note_of(Level level) {
  constexpr std::string_view kDetails[] = {"ops", "lines", "modules"};
  Warning note{.kind = WarningKind::kSimplified, .text = std::string(kDetails[static_cast<std::size_t>(level.detail)])};
  if (level.depth != kAnyDepth) note.counts = {level.depth};
  return note;
}

}  // namespace

void simplify(Graph& graph, const GraphRequest& request) {
  const auto levels = levels_to_try(graph, request);
  if (levels.size() == 1) {
    graph = at_level(std::move(graph), levels.front(), !request.depth);
    return;
  }
  std::optional<Graph> best;
  Level chosen = levels.front();
  bool is_outlined = false;
  for (const Level level : levels) {
    if (level.is_outline && !is_outlined) is_outlined = outline(graph);
    Graph candidate = at_level(graph, {level.detail, level.depth, is_outlined}, !request.depth);
    if (is_outlined) thin_edges(candidate);
    const bool keeps_models_whole = level.is_outline && level.detail == GraphDetail::kLines;
    if (best && best->nodes.size() <= kMostNodes && candidate.nodes.size() < kFewestNodes && !keeps_models_whole) break;
    if (best && candidate.nodes.size() >= best->nodes.size()) continue;
    best = std::move(candidate);
    chosen = {level.detail, level.depth, is_outlined};
    if (best->nodes.size() <= kMostNodes && count_rows(*best) <= kMostRows && (!request.fits || request.fits(*best)))
      break;
  }
  graph = std::move(*best);  // NOLINT(bugprone-unchecked-optional-access): there is always a level
  if (chosen.is_outline) graph.notes.push_back({WarningKind::kOutlined});
  if (chosen.detail != GraphDetail::kOps) graph.notes.push_back(note_of(chosen));
}

}  // namespace opscope
