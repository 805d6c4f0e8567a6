#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/graph/graph.h"

namespace opscope {

struct Trace;

enum class GraphDetail : std::uint8_t {
  kOps,      // a node for each op, autograd node and parameter
  kLines,    // for each line of a module's forward(); views are passed over
  kModules,  // and one for each module that has none inside it
};

// The autograd nodes that one thread made during a block of code, by sequence number.
struct SequenceRange {
  std::uint32_t thread = 0;
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  bool contains(const NodeKey& key) const {
    return key.leaf == 0 && key.thread == thread && key.sequence >= first && key.sequence < end;
  }
};

struct GraphRequest {
  GraphView view = GraphView::kJoined;
  std::optional<std::uint64_t> step;                               // by default a finding's, or the first that trains
  std::optional<std::pair<TracePosition, TracePosition>> stretch;  // in place of a step
  std::vector<std::string> modules;
  std::optional<SequenceRange> block;
  std::string around;  // "diagnosis", an op's id, a pattern for names, or FILE:LINE
  std::uint64_t radius = 3;
  std::optional<GraphDetail> detail;
  std::optional<std::uint64_t> depth;
  bool folds = true;
  std::function<bool(const Graph&)> fits;  // asked of a graph that has few enough nodes and rows
};

// Throws Error if the request matches nothing.
Graph build_graph(const Trace& trace, const GraphRequest& request);

}  // namespace opscope
