#include "report/graph/graph_words.h"

#include <fmt/format.h>

#include <cctype>
#include <unordered_map>

#include "base/selection.h"
#include "report/findings/wording.h"
#include "report/op_text.h"

namespace opscope {

std::vector<std::string> node_ids(const Graph& graph) {
  constexpr std::size_t kLongest = 200;
  std::unordered_map<std::string, std::size_t> uses;
  std::vector<std::string> ids;
  ids.reserve(graph.nodes.size());
  for (const GraphNode& node : graph.nodes) {
    const GraphGroup* const module = node.is_source() ? nullptr : module_around(graph, node.group);
    std::string id = module == nullptr ? "" : module->path + "/";
    id.append(node.name, 0, node.name.find(',')).resize(std::min(id.size(), kLongest));
    for (char& character : id) {
      const bool is_plain = static_cast<unsigned char>(character) < 0x80 && std::isalnum(character) != 0;
      if (!is_plain && character != '.' && character != '/' && character != '-') character = '_';
    }
    const std::size_t use = ++uses[id];
    ids.push_back(use == 1 ? std::move(id) : fmt::format("{}#{}", id, use));
  }
  return ids;
}

std::string_view view_name(GraphView view) {
  constexpr std::string_view kNames[] = {"joined", "forward", "backward", "reference"};
  return kNames[static_cast<std::size_t>(view)];
}

std::string type_text(const Graph& graph, GraphIndex type) {
  if (type == 0) return "";
  return fmt::format("{}[{}]", traits(graph.types[type].dtype).name, fmt::join(graph.types[type].shape, ", "));
}

std::string nonfinite_text(NonFiniteFlags nonfinite) {
  return nonfinite.nan ? (nonfinite.inf ? "NaN, Inf" : "NaN") : nonfinite.inf ? "Inf" : "";
}

std::string remark_text(const GraphNode& node) {
  if (!node.remark) return "";
  const Remark& remark = *node.remark;
  switch (remark.kind) {
    case Remark::kEnters: return fmt::format("{} enters here", nan_or_inf(remark.is_nan));
    case Remark::kBorn: return fmt::format("{} born here", nan_or_inf(remark.is_nan));
    case Remark::kBornInBackward:
      return fmt::format("{} born in its backward ({})", nan_or_inf(remark.is_nan), short_op_name(remark.op));
    case Remark::kGradientCut: return "the gradient is cut off here";
    case Remark::kBackwardRaised: return "its backward raised an exception";
    case Remark::kOverwrites: return "overwrites a tensor that backward needs";
    case Remark::kFinding: break;
  }
  return fmt::format("finding: {}", wording_of(*remark.finding).kind);
}

std::string norm_text(const GradientNorm& norm) {
  if (norm.nonfinite != NonFiniteFlags{}) return nonfinite_text(norm.nonfinite);
  const std::string low = fmt::format("{:.3g}", norm.low);
  const std::string high = norm.high == norm.low ? low : fmt::format("{:.3g}", norm.high);
  return low == high ? low : low + " to " + high;
}

std::pair<GraphIndex, GraphIndex> ends_of(const Graph& graph, const GraphEdge& edge) {
  return graph.view == GraphView::kBackward ? std::pair(edge.to, edge.from) : std::pair(edge.from, edge.to);
}

}  // namespace opscope
