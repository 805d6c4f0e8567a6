#include "api/graph.h"

#include <fmt/core.h>

#include <iostream>

#include "base/error.h"
#include "cli/commands.h"
#include "report/graph/graph_report.h"
#include "report/text.h"
#include "report/warning_text.h"

namespace opscope::cli {

int graph_command(const Arguments& arguments) {
  std::string recording;
  std::optional<std::filesystem::path> output;
  GraphRequest request;
  std::optional<std::uint64_t> rank;
  std::optional<std::uint64_t> radius;
  bool forward = false;
  bool backward = false;
  bool unfolded = false;
  Parser parser("graph", "Draw one step's ops and autograd nodes, grouped by module, with their source lines.",
                "  opscope graph runs/today -o step.svg\n"
                "  opscope graph runs/today --around diagnosis -o nan.svg\n"
                "  opscope graph runs/today --backward --module layers.3 --detail ops -o layer.dot");
  parser.positional("DIR", recording, "A recording");
  parser.option(
      "-o,--output", "FILE", [&](const std::string& file) { check_graph_file(output.emplace(file)); },
      ".dot, .svg, .png, .pdf, .json, or .log for the call stacks; by default DOT on standard output");
  parser.option("--step", "N", request.step, "By default the step of the first finding, or the first that trains");
  parser.option("--rank", "N", rank, "By default the rank of the first finding, or the lowest");
  parser.flag("--forward", forward, "Draw only the forward pass");
  parser.flag("--backward", backward, "Draw the autograd nodes, with edges the way that gradients flow");
  parser.exclusive("--forward", "--backward");
  parser.option(
      "--module", "PATTERN", [&](const std::string& pattern) { request.modules.push_back(pattern); },
      "Draw only these modules, such as 'layers.3'");
  parser.option("--around", "WHAT", request.around,
                "Draw only the neighbourhood of 'diagnosis', an op's id, a name or FILE:LINE");
  parser.option("--radius", "N", radius, fmt::format("How many ops that reaches; by default {}", request.radius));
  parser.option("--depth", "D", request.depth, "Draw each module that is D levels below the model as one node");
  parser.option(
      "--detail", "LEVEL", [&](const std::string& word) { request.detail = parse_graph_detail(word); },
      "A node for each of the ops, lines or modules; by default the finest that fits two screens");
  parser.flag("--no-fold", unfolded, "Draw every copy of a repeated layer or loop");
  parser.parse(arguments);

  if (radius && request.around.empty()) throw Error("--radius needs --around");
  if (radius == 0) throw Error("--radius must be at least 1");
  request.radius = radius.value_or(request.radius);
  request.view = forward ? GraphView::kForward : backward ? GraphView::kBackward : GraphView::kJoined;
  request.folds = !unfolded;
  const Graph graph = read_graph(recording, request, rank);
  if (!output) {
    std::cout << graph_dot(graph);
    return 0;
  }
  write_graph(graph, *output);
  std::cerr << fmt::format("opscope: wrote {}: step {}, {}\n", output->string(), graph.step,
                           counted(graph.nodes.size(), "node"));
  for (const std::string& note : warning_texts(graph.notes)) std::cerr << paragraph("Note: ", note + ".");
  return 0;
}

}  // namespace opscope::cli
