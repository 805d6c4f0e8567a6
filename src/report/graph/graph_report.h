// A graph as files. None holds an address, a time or an op's id, so those of two runs can be diffed.
#pragma once

#include <string>
#include <string_view>

#include "analysis/graph/graph.h"

namespace opscope {

// How every DOT file begins.
inline constexpr std::string_view kDotHeader = "digraph opscope {\n";

std::string graph_dot(const Graph& graph);
std::string graph_json(const Graph& graph);

// Each node's call stack, under the id that it has in the other files.
std::string graph_stacks(const Graph& graph);

// As Python writes a traceback, from frames that are innermost first.
std::string traceback_text(const std::vector<SourceFrame>& frames, std::string_view indent);

}  // namespace opscope
