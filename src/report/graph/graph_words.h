// What the files of a graph call its parts.
#pragma once

#include <string>
#include <vector>

#include "analysis/graph/graph.h"

namespace opscope {

// "layers.0.mlp/mul#2": unique, plain ASCII, and unchanged by an edit in another module.
std::vector<std::string> node_ids(const Graph& graph);

std::string_view view_name(GraphView view);

// "float32[2, 16]"; empty if it is not known.
std::string type_text(const Graph& graph, GraphIndex type);

// "NaN, Inf"
std::string nonfinite_text(NonFiniteFlags nonfinite);

// What a culprit is blamed for; empty for another node. Not yet printable.
std::string remark_text(const GraphNode& node);

// "0.012", "0.01 to 0.3", "NaN"
std::string norm_text(const GradientNorm& norm);

// The edge's ends in the order in which its view draws them.
std::pair<GraphIndex, GraphIndex> ends_of(const Graph& graph, const GraphEdge& edge);

}  // namespace opscope
