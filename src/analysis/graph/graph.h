// A step's ops or autograd nodes as a picture, complete without its trace. docs/graphs.md says how to read one.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/summary.h"
#include "analysis/warning.h"

namespace opscope {

struct Finding;

// An index into one of a graph's tables. In all but those of nodes and edges, entry 0 stands for none.
using GraphIndex = std::uint32_t;

enum class GraphView : std::uint8_t {
  kJoined,  // the forward ops, each with its autograd node and gradient
  kForward,
  kBackward,
  kReference,  // the backward graph, turned round and named after the forward ops
};

struct NonFiniteFlags {
  bool nan = false;
  bool inf = false;

  bool operator==(const NonFiniteFlags&) const = default;
};

// The L2 norm of the finite elements. It is a range where a node stands for several.
struct GradientNorm {
  double low = 0;
  double high = 0;
  NonFiniteFlags nonfinite;
};

struct TensorType {
  DType dtype = DType::kOther;
  std::vector<std::int64_t> shape;
};

// One frame, on top of the stack that called it.
struct GraphStack {
  GraphIndex caller = 0;
  GraphIndex frame = 0;
};

// One call of a module, or else a sequence that repeats. It comes after its parent.
struct GraphGroup {
  GraphIndex parent = 0;
  std::string path;  // "layers.0-31.mlp" if it stands for several; empty for a sequence
  std::string type;
  std::uint64_t repeats = 1;
};

// A parameter that is drawn within the only node that uses it.
struct GraphParameter {
  std::string name;
  GraphIndex type = 0;
  std::optional<GradientNorm> gradient;
};

enum class NodeKind : std::uint8_t {
  kOp,  // or autograd node
  kParameter,
  kBuffer,
  kInput,
  kUnreached,  // an autograd node that the backward pass led to and did not run
};

// In order of importance.
enum class NodeMark : std::uint8_t { kNone, kOnPath, kCulprit };

// What a culprit is blamed for.
struct Remark {
  enum Kind : std::uint8_t {
    kEnters,
    kBorn,
    kBornInBackward,  // by `op`
    kGradientCut,
    kBackwardRaised,
    kOverwrites,
    kFinding,  // of another analysis
  };

  Kind kind = kBorn;
  bool is_nan = true;
  std::string op;
  std::shared_ptr<const Finding> finding;
};

struct GraphNode {
  NodeKind kind = NodeKind::kOp;
  std::string name;           // of a merged node, its ops' names
  std::string autograd_node;  // in the joined and reference views, and for a leaf in the backward view
  GraphIndex group = 0;
  GraphIndex stack = 0;                  // of the forward pass; for a tensor, where it was first used
  GraphIndex creation_stack = 0;         // where a tensor was made, if that was recorded
  GraphIndex type = 0;                   // of a tensor
  std::optional<GradientNorm> gradient;  // with respect to its result
  std::vector<GraphParameter> parameters;
  NodeMark mark = NodeMark::kNone;
  std::optional<Remark> remark;
  std::uint64_t ops = 1;     // merged into it
  std::uint64_t copies = 1;  // folded onto it
  std::uint64_t calls = 0;   // of whole models, that are merged into it
  bool is_view = false;
  bool is_trained = false;  // backward ran through it, also if the view does not show that
  bool is_loss = false;
  bool is_outside = false;  // only a neighbour of what was asked for

  // The records behind it, or behind the first of those that it stands for. Any may be 0.
  OpId op_id = 0;
  NodeId node_id = 0;
  ValueId value_id = 0;

  bool is_source() const { return kind != NodeKind::kOp; }
};

// It always points the way the forward pass ran. A picture of the backward view turns it round.
struct GraphEdge {
  GraphIndex from = 0;
  GraphIndex to = 0;
  GraphIndex type = 0;
  NonFiniteFlags nonfinite;
  bool on_value_path = false;     // of the harmful NaN or Inf, in the forward pass
  bool on_gradient_path = false;  // and in the backward pass
  bool is_loop = false;           // leads into the next of the copies that were folded
  bool is_nested = false;         // `to` ran a backward pass of its own, which began at `from`
};

struct Graph {
  GraphView view = GraphView::kJoined;
  std::uint32_t rank = 0;
  std::uint64_t step = 0;
  bool has_gradients = false;  // a backward pass ran, and the view shows it
  Warnings notes;              // what was left out or could not be known

  std::vector<GraphNode> nodes;  // the ops among them are in the order of the forward pass
  std::vector<GraphEdge> edges;
  std::vector<GraphGroup> groups{1};
  std::vector<TensorType> types{1};
  std::vector<GraphStack> stacks{1};
  std::vector<SourceFrame> frames{1};

  // The innermost frame outside the framework, or else the innermost. Null for no stack.
  const SourceFrame* line(GraphIndex stack) const;

  // Innermost first.
  std::vector<SourceFrame> frames_of(GraphIndex stack) const;
};

// The innermost group from this one outwards that is a module. Null if there is none.
const GraphGroup* module_around(const Graph& graph, GraphIndex group);

}  // namespace opscope
