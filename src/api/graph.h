#pragma once

#include <filesystem>
#include <optional>

#include "analysis/graph/build.h"

namespace opscope {

// Without a rank, that of the first finding is drawn, or else the lowest. Throws Error.
Graph read_graph(const std::filesystem::path& recording, const GraphRequest& request,
                 std::optional<std::uint64_t> rank);

// Throws Error unless the name ends in .dot, .svg, .png, .pdf, .json or .log.
void check_graph_file(const std::filesystem::path& file);

// Pictures are laid out by Graphviz. If that cannot be run, the DOT is written beside the file and Error says so.
void write_graph(const Graph& graph, const std::filesystem::path& file);

// Throws Error if Graphviz cannot be run.
std::string graph_svg(const Graph& graph);

// Throws Error for a word that it does not know.
GraphDetail parse_graph_detail(std::string_view word);

}  // namespace opscope
