#include "report/graph/graph_report.h"
#include "report/graph/graph_words.h"
#include "report/summary_json.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

constexpr std::string_view kKinds[] = {"op", "parameter", "buffer", "input", "unreached"};
constexpr std::string_view kMarks[] = {"", "path", "culprit"};

Json or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

void add_type(Json& json, const Graph& graph, GraphIndex type) {
  json["dtype"] = type == 0 ? Json() : Json(traits(graph.types[type].dtype).name);
  json["shape"] = type == 0 ? Json() : Json(graph.types[type].shape);
}

Json gradient_json(const std::optional<GradientNorm>& norm) {
  if (!norm) return {};
  return {{"min_l2", json_number(norm->low)},
          {"max_l2", json_number(norm->high)},
          {"nan", norm->nonfinite.nan},
          {"inf", norm->nonfinite.inf}};
}

// Gives each stack that is used a number, in the order of first use.
class StackList {
 public:
  explicit StackList(const Graph& graph) : graph_(graph), numbers_(graph.stacks.size()) {}

  Json refer(GraphIndex stack) {
    if (stack == 0) return {};
    if (numbers_[stack] == 0) {
      list_.push_back(json_of(OpPlace{.stack = graph_.frames_of(stack)})["stack"]);
      numbers_[stack] = list_.size();
    }
    return numbers_[stack] - 1;
  }

  Json take() { return std::move(list_); }

 private:
  const Graph& graph_;
  std::vector<std::size_t> numbers_;
  Json list_ = Json::array();
};

Json node_json(const Graph& graph, const GraphNode& node, const std::string& id, StackList& stacks) {
  const GraphGroup* const module = module_around(graph, node.group);
  Json json;
  json["id"] = id;
  json["kind"] = kKinds[static_cast<std::size_t>(node.kind)];
  json["name"] = node.name;
  json["autograd_node"] = or_null(node.autograd_node);
  json["module"] = module == nullptr ? "" : module->path;
  json["group"] = node.group == 0 ? Json() : Json(node.group - 1);
  json["stack"] = stacks.refer(node.stack);
  if (node.is_source()) {
    json["creation_stack"] = stacks.refer(node.creation_stack);
    add_type(json, graph, node.type);
  }
  json["gradient"] = gradient_json(node.gradient);
  Json& parameters = json["parameters"] = Json::array();
  for (const GraphParameter& parameter : node.parameters) {
    Json& entry = parameters.emplace_back(Json{{"name", parameter.name}});
    add_type(entry, graph, parameter.type);
    entry["gradient"] = gradient_json(parameter.gradient);
  }
  json["ops"] = node.ops;
  if (node.calls != 0) json["calls"] = node.calls;
  json["copies"] = node.copies;
  json["loss"] = node.is_loss;
  json["outside"] = node.is_outside;
  json["mark"] = or_null(kMarks[static_cast<std::size_t>(node.mark)]);
  json["remark"] = or_null(remark_text(node));
  return json;
}

Json edge_json(const Graph& graph, const GraphEdge& edge, const std::vector<std::string>& ids) {
  const auto [from, to] = ends_of(graph, edge);
  Json json{{"from", ids[from]}, {"to", ids[to]}};
  add_type(json, graph, edge.type);
  json["nan"] = edge.nonfinite.nan;
  json["inf"] = edge.nonfinite.inf;
  json["value_path"] = edge.on_value_path;
  json["gradient_path"] = edge.on_gradient_path;
  json["loop"] = edge.is_loop;
  json["nested"] = edge.is_nested;
  return json;
}

// An entry on each line, which suits diff and needs no tree of the whole.
template <class Items, class Convert>
void add_list(std::string& text, std::string_view key, const Items& items, const Convert& convert) {
  text.append(",\n\"").append(key).append("\": [");
  const char* separator = "\n";
  for (const auto& item : items) text.append(std::exchange(separator, ",\n")).append(serialize(convert(item), -1));
  text += "\n]";
}

}  // namespace

std::string graph_json(const Graph& graph) {
  const auto ids = node_ids(graph);
  StackList stacks(graph);
  std::string text = serialize({{"view", view_name(graph.view)},
                                {"rank", graph.rank},
                                {"step", graph.step},
                                {"notes", warning_texts(graph.notes)}},
                               -1);
  text.pop_back();
  add_list(text, "groups", std::span(graph.groups).subspan(1), [](const GraphGroup& group) {
    return Json{{"module", or_null(group.path)},
                {"module_type", or_null(group.type)},
                {"parent", group.parent == 0 ? Json() : Json(group.parent - 1)},
                {"repeats", group.repeats}};
  });
  add_list(text, "nodes", graph.nodes, [&](const GraphNode& node) {
    return node_json(graph, node, ids[static_cast<std::size_t>(&node - graph.nodes.data())], stacks);
  });
  add_list(text, "edges", graph.edges, [&](const GraphEdge& edge) { return edge_json(graph, edge, ids); });
  add_list(text, "stacks", stacks.take(), [](const Json& stack) { return stack; });
  return text + "}\n";
}

}  // namespace opscope
