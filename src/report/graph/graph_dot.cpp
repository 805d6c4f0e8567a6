#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/strings.h"
#include "report/graph/graph_report.h"
#include "report/graph/graph_words.h"
#include "report/table/table.h"
#include "report/text.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

constexpr std::size_t kLongestName = 60;
constexpr std::size_t kLongestSource = 52;
constexpr std::size_t kMostParametersListed = 3;
// Beyond this nobody lays the graph out, and the stacks would be most of the file.
constexpr std::size_t kMostNodesWithTooltips = 5000;

constexpr std::string_view kGrey = "#57606a";
constexpr std::string_view kBlue = "#0b5394";
constexpr std::string_view kRed = "#c5221f";

// Text for an HTML-like label or a quoted string. Graphviz reads entities and backslash escapes in both.
std::string escaped(std::string_view text, std::size_t width) {
  const std::string xml = xml_escaped(shortened(cell_text(text), width));
  return replaced(replaced(replaced(xml, "[", "&#91;"), "]", "&#93;"), "\\", "\\\\");
}

// Graphviz refuses a tag with nothing in it.
std::string styled(std::string_view html, std::string_view colour, int size = 9) {
  return html.empty() ? "" : fmt::format(R"(<font point-size="{}" color="{}">{}</font>)", size, colour, html);
}

std::string bold(std::string_view html) { return html.empty() ? "" : fmt::format("<b>{}</b>", html); }

void append(std::string& html, std::string_view separator, std::string_view more) {
  if (!more.empty()) html.append(html.empty() ? "" : separator).append(more);
}

// Without its folder, which differs from one checkout to the next.
std::string location(const SourceFrame& frame) {
  return fmt::format("{}:{}", std::string_view(frame.file).substr(frame.file.rfind('/') + 1), frame.line);
}

// A path as seen from within a module.
std::string_view relative(std::string_view path, const GraphGroup* module) {
  const bool is_within = module != nullptr && path.starts_with(module->path) && path.size() > module->path.size() + 1 &&
                         path[module->path.size()] == '.';
  return is_within ? path.substr(module->path.size() + 1) : path;
}

class DotWriter {
 public:
  explicit DotWriter(const Graph& graph)
      : graph_(graph),
        ids_(node_ids(graph)),
        members_(graph.groups.size()),
        children_(graph.groups.size()),
        places_(graph.stacks.size()) {
    for (GraphIndex i = 0; i < graph.nodes.size(); ++i) members_[graph.nodes[i].group].push_back(i);
    for (GraphIndex i = 1; i < graph.groups.size(); ++i) children_[graph.groups[i].parent].push_back(i);
    for (GraphIndex i = 0; i < graph.types.size(); ++i) types_.push_back(shortened(type_text(graph, i), kLongestName));
  }

  std::string write() && {
    text_ = kDotHeader;
    put("graph [label=<{}>, labelloc=t, labeljust=l, fontname=Helvetica, fontsize=14, ranksep=0.18, nodesep=0.25]\n",
        title());
    put("node [shape=box, style=\"rounded,filled\", fillcolor=white, color=\"#8c959f\", fontname=Helvetica, "
        "fontsize=11, height=0.25, margin=\"0.1,0.04\"]\n");
    put("edge [color=\"#6e7781\", fontcolor=\"{}\", fontname=Helvetica, fontsize=9, arrowsize=0.6]\n", kGrey);
    write_group(0, 0);
    for (const GraphEdge& edge : graph_.edges) write_edge(edge);
    return std::move(text_) + "}\n";
  }

 private:
  struct Place {
    std::string label;
    std::string tooltip;
  };

  template <class... Arguments>
  void put(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Arguments>(arguments)...);
  }

  std::string title() const {
    constexpr std::string_view kTitles[] = {"Forward graph with gradients", "Forward graph", "Backward graph",
                                            "Forward graph of the backward pass"};
    const bool is_plain = graph_.view == GraphView::kJoined && !graph_.has_gradients;
    std::string html = bold(fmt::format("{}, step {}{}", kTitles[is_plain ? 1 : static_cast<std::size_t>(graph_.view)],
                                        graph_.step, graph_.rank == 0 ? "" : fmt::format(", rank {}", graph_.rank)));
    for (const std::string& note : warning_texts(graph_.notes))
      html += "<br align=\"left\"/>" + styled(escaped(note, 240), kGrey, 10);
    return html + "<br align=\"left\"/>";
  }

  // A module that holds one node is drawn as that node.
  bool is_single(GraphIndex group) const {
    return group != 0 && members_[group].size() == 1 && children_[group].empty();
  }

  std::string heading(GraphIndex index) const {
    const GraphGroup& group = graph_.groups[index];
    std::string html = bold(escaped(relative(group.path, module_around(graph_, group.parent)), kLongestName));
    if (group.type != group.path) append(html, "  ", escaped(group.type, kLongestName));
    if (group.repeats > 1) append(html, "  ", bold(fmt::format("×{}", with_commas(group.repeats))));
    return html;
  }

  // It recurses as deep as modules nest.
  void write_group(GraphIndex group, std::size_t depth) {
    const bool is_boxed = group != 0 && !is_single(group);
    if (is_boxed) {
      const bool repeats = graph_.groups[group].repeats > 1;
      put("subgraph \"cluster {} {}\" {{\ngraph [label=<{}>, fontsize=12, style=\"rounded,filled\", fillcolor=\"{}\", "
          "color=\"{}\", penwidth={}, margin=6, tooltip=\" \"]\n",
          first_id(group), depth, heading(group), depth % 2 == 0 ? "#eaeef2" : "#f6f8fa", repeats ? kBlue : "#afb8c1",
          repeats ? 2 : 1);
    }
    for (const GraphIndex node : members_[group]) write_node(node);
    for (const GraphIndex child : children_[group]) write_group(child, depth + 1);
    if (is_boxed) put("}}\n");
  }

  const std::string& first_id(GraphIndex group) const {
    while (members_[group].empty()) group = children_[group].front();
    return ids_[members_[group].front()];
  }

  const Place& place(GraphIndex stack) {
    Place& known = places_[stack];
    const SourceFrame* const line = graph_.line(stack);
    if (line == nullptr || !known.label.empty()) return known;
    known.label = escaped(location(*line), kLongestName);
    append(known.label, "  ", escaped(line->source, kLongestSource));
    known.label = styled(known.label, kGrey);
    if (graph_.nodes.size() > kMostNodesWithTooltips) return known;
    constexpr std::size_t kLongestTooltip = 3000;
    for (const SourceFrame& frame : graph_.frames_of(stack)) {
      if (frame.owner == CodeOwner::kFramework || known.tooltip.size() > kLongestTooltip) continue;
      append(known.tooltip, "&#10;",
             escaped(fmt::format("{} in {}: {}", location(frame), frame.function, frame.source), 160));
    }
    return known;
  }

  std::string gradient(const std::optional<GradientNorm>& norm, bool is_expected) const {
    if (!norm) return is_expected && graph_.has_gradients ? styled("no gradient", kGrey) : "";
    return styled("grad " + norm_text(*norm), norm->nonfinite == NonFiniteFlags{} ? kBlue : kRed);
  }

  std::string parameter_rows(const GraphNode& node) const {
    auto parameters = node.parameters;
    // Few are listed, and an adapter says more than the frozen weight beside it.
    std::ranges::stable_partition(parameters, [](const GraphParameter& one) { return one.gradient.has_value(); });
    const std::size_t listed =
        parameters.size() > kMostParametersListed ? kMostParametersListed - 1 : parameters.size();
    std::string html;
    for (const GraphParameter& parameter : std::span(parameters).first(listed)) {
      const std::string_view name = relative(parameter.name, module_around(graph_, node.group));
      std::string row =
          styled(escaped(fmt::format("{} {}", name, types_[parameter.type]), 2 * kLongestName), "#116329");
      append(row, "  ", gradient(parameter.gradient, true));
      append(html, "<br/>", row);
    }
    if (listed < parameters.size()) {
      append(html, "<br/>", styled(fmt::format("and {} more parameters", parameters.size() - listed), "#116329"));
    }
    return html;
  }

  std::string label(const GraphNode& node) {
    const bool names_module = is_single(node.group) && !node.is_source();
    std::string html =
        names_module ? heading(node.group) : bold(escaped(node.name, (node.ops > 1 ? 1 : 2) * kLongestName));
    if (node.calls != 0) append(html, "  ", styled(counted(node.calls, "call") + ", and the ops around", kGrey));
    if (names_module) append(html, "  ", styled(escaped(node.name, kLongestSource / 2), kGrey));
    if (node.is_source()) append(html, "  ", styled(escaped(types_[node.type], kLongestName), kGrey));
    if (node.is_source() && node.copies > 1) append(html, "  ", bold(fmt::format("×{}", with_commas(node.copies))));
    if (!node.is_source()) append(html, "  ", styled(escaped(node.autograd_node, kLongestName), kGrey));
    append(html, "  ", gradient(node.gradient, node.kind == NodeKind::kParameter && node.node_id == 0));
    if (node.is_loss) append(html, "  ", styled("loss", kBlue));
    if (node.kind == NodeKind::kUnreached) append(html, "  ", styled("did not run", kGrey));
    append(html, "<br/>", parameter_rows(node));
    if (!node.is_source()) append(html, "<br/>", place(node.stack).label);
    append(html, "<br/>", styled(bold(escaped(remark_text(node), 2 * kLongestName)), kRed, 12));
    return html.empty() ? " " : html;
  }

  static std::string_view style_of(const GraphNode& node) {
    if (node.mark == NodeMark::kCulprit) return R"(, fillcolor="#ffd7d5", color="#c5221f", penwidth=3)";
    if (node.mark == NodeMark::kOnPath && node.is_outside) return R"(, style="rounded,filled,dashed", color="#c5221f")";
    if (node.mark == NodeMark::kOnPath) return R"(, fillcolor="#fff1f0", color="#c5221f")";
    if (node.is_outside || node.kind == NodeKind::kUnreached)
      return R"(, style="rounded,filled,dashed", fillcolor="#fff8e5")";
    if (node.kind == NodeKind::kParameter) return R"(, style=filled, fillcolor="#dafbe1")";
    return node.is_source() ? R"(, style=filled, fillcolor="#ddf4ff")" : "";
  }

  void write_node(GraphIndex index) {
    const GraphNode& node = graph_.nodes[index];
    put("\"{}\" [label=<{}>{}", ids_[index], label(node), style_of(node));
    const std::string& tooltip = place(node.creation_stack != 0 ? node.creation_stack : node.stack).tooltip;
    if (!tooltip.empty()) put(", tooltip=\"{}\"", tooltip);
    text_ += "]\n";
  }

  void write_edge(const GraphEdge& edge) {
    const auto [from, to] = ends_of(graph_, edge);
    std::string words = edge.is_nested ? "nested backward" : types_[edge.type];
    append(words, " ", nonfinite_text(edge.nonfinite));
    if (edge.is_loop) words = "next copy: " + words;
    put("\"{}\" -> \"{}\" [label=\" {}\"", ids_[from], ids_[to], words);
    if (edge.is_loop || edge.is_nested) put(", style=dashed{}", edge.is_loop ? ", constraint=false" : "");
    if (edge.on_value_path || edge.on_gradient_path) put(", color=\"{0}\", fontcolor=\"{0}\", penwidth=2", kRed);
    // The arrow shows which way the NaN went.
    const bool is_backward = graph_.view == GraphView::kBackward;
    if (is_backward ? edge.on_value_path : edge.on_gradient_path) {
      put(", dir={}", edge.on_value_path && edge.on_gradient_path ? "both" : "back");
    }
    text_ += "]\n";
  }

  const Graph& graph_;
  std::vector<std::string> ids_;
  std::vector<std::vector<GraphIndex>> members_;
  std::vector<std::vector<GraphIndex>> children_;
  std::vector<Place> places_;
  std::vector<std::string> types_;
  std::string text_;
};

}  // namespace

std::string graph_dot(const Graph& graph) { return DotWriter(graph).write(); }

}  // namespace opscope
