// The stages between a trace and a graph. build.cpp puts them in order.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/flow/gradient_flow.h"
#include "analysis/graph/build.h"
#include "analysis/graph/gradients.h"

namespace opscope {

// What is to be marked in a step's graph.
struct GraphFindings {
  const Value* born = nullptr;  // the first of a harmful NaN or Inf
  const Op* culprit = nullptr;  // null if it came from outside
  bool is_nan = true;
  std::vector<const Value*> path;  // from the damage back to it
  std::vector<Finding> flow;
};

// A graph with a node for every op or autograd node, while it is being filled.
class Draft {
 public:
  Draft(const Trace& trace, GraphView view);

  Graph& graph() { return graph_; }
  GraphIndex add(GraphNode node);
  GraphIndex type_of(const Value* value);

  // A parameter, buffer or input, which is first used at `stack`.
  GraphNode tensor_node(const Value& value, StackId stack);

 private:
  const Trace& trace_;
  Graph graph_;
  std::vector<GraphIndex> types_by_layout_;
  std::map<std::pair<DType, std::vector<std::int64_t>>, GraphIndex> types_;
  std::unordered_map<StorageId, StackId> creations_;
};

// forward_graph.cpp. Without `with_setup`, the ops that only build the model are left out.
Graph forward_graph(const Trace& trace, std::span<const Op> ops, const Gradients& gradients, bool with_setup);

// backward_graph.cpp
Graph backward_graph(const Trace& trace, const Gradients& gradients, GraphView view);

// marks.cpp: the culprits among the nodes, and the path of a harmful NaN or Inf.
void mark_findings(Graph& graph, const Trace& trace, const Gradients& gradients, const GraphFindings& findings);

// narrow.cpp: each throws Error if it would leave nothing.
void narrow_to_modules(Graph& graph, const Trace& trace, const std::vector<std::string>& patterns);
void narrow_to_block(Graph& graph, const Trace& trace, const SequenceRange& block);
void narrow_around(Graph& graph, const Trace& trace, const std::string& centre, std::uint64_t radius);
ModuleId module_of(const Trace& trace, const GraphNode& node);

// groups.cpp
void group_by_module(Graph& graph, const Trace& trace);

// fold.cpp: draws what repeats once.
void fold_repeats(Graph& graph);

// outline.cpp: merges all but one call of each trained model. False, with nothing changed, if no module was called.
bool outline(Graph& graph);
void merge_long_runs(Graph& graph);  // of lines within one module
void thin_edges(Graph& graph);       // to one between two nodes, and one from a node to the next copy

// simplify.cpp: whatever the request leaves open is chosen so that the picture fits a screen or two.
void simplify(Graph& graph, const GraphRequest& request);

// merge.cpp: each node is joined to `into` of its index, which must be a node that stays. Edges follow their ends.
using Join = void (*)(Graph& graph, GraphNode& kept, const GraphNode& other);
void join_ops(Graph& graph, GraphNode& kept, const GraphNode& other);  // in their order, so the last gives the result
void merge_nodes(Graph& graph, const std::vector<GraphIndex>& into, Join join);
void keep_nodes(Graph& graph, const std::vector<bool>& kept);
void drop_empty_groups(Graph& graph);
std::vector<GraphIndex> each_alone(const Graph& graph);

}  // namespace opscope
