#include "analysis/graph/graph.h"

namespace opscope {

const SourceFrame* Graph::line(GraphIndex stack) const {
  for (GraphIndex at = stack; at != 0; at = stacks[at].caller) {
    if (frames[stacks[at].frame].owner != CodeOwner::kFramework) return &frames[stacks[at].frame];
  }
  return stack == 0 ? nullptr : &frames[stacks[stack].frame];
}

std::vector<SourceFrame> Graph::frames_of(GraphIndex stack) const {
  std::vector<SourceFrame> found;
  for (; stack != 0; stack = stacks[stack].caller) found.push_back(frames[stacks[stack].frame]);
  return found;
}

const GraphGroup* module_around(const Graph& graph, GraphIndex group) {
  while (group != 0 && graph.groups[group].path.empty()) group = graph.groups[group].parent;
  return group == 0 ? nullptr : &graph.groups[group];
}

}  // namespace opscope
