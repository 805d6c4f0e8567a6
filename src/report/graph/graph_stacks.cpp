#include <fmt/core.h>

#include <ranges>

#include "report/graph/graph_report.h"
#include "report/graph/graph_words.h"
#include "report/text.h"
#include "report/warning_text.h"

namespace opscope {

std::string traceback_text(const std::vector<SourceFrame>& frames, std::string_view indent) {
  std::string text;
  for (const SourceFrame& frame : frames | std::views::reverse) {
    // These stand between every two modules, and say nothing.
    if (frame.function == "_call_impl" || frame.function == "_wrapped_call_impl") continue;
    text += fmt::format("{}File \"{}\", line {}, in {}\n", indent, printable(frame.file), frame.line,
                        printable(frame.function));
    if (!frame.source.empty()) text += fmt::format("{}  {}\n", indent, printable(frame.source));
  }
  return text;
}

std::string graph_stacks(const Graph& graph) {
  std::string text = fmt::format("Forward call stacks of the {} graph of step {}, most recent call last.\n",
                                 view_name(graph.view), graph.step);
  for (const std::string& note : warning_texts(graph.notes)) text += paragraph("Note: ", note + ".");
  const auto ids = node_ids(graph);
  std::vector<std::string> tracebacks(graph.stacks.size());
  tracebacks.front() = "  no stack was collected\n";
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const GraphNode& node = graph.nodes[i];
    const GraphIndex stack = node.creation_stack != 0 ? node.creation_stack : node.stack;
    if (tracebacks[stack].empty()) tracebacks[stack] = traceback_text(graph.frames_of(stack), "  ");
    const char* const verb = node.creation_stack != 0         ? ", made at"
                             : node.is_source() && stack != 0 ? ", first used at"
                                                              : "";
    text += fmt::format("\n{}{}:\n{}", ids[i], verb, tracebacks[stack]);
  }
  return text;
}

}  // namespace opscope
