#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/graph/graph.h"
#include "analysis/links.h"

namespace opscope {

// Works out which tensors autograd's engine handed from node to node.
//
// A trace has only the ops within each node, since watching the engine itself would cost every recording time. But a
// node's gradient is the first value that it reads which stems from the seed; where several edges meet, the engine's
// own additions come last in the node that arrives later; and a node without ops hands on what it was given.
class Gradients {
 public:
  Gradients(const Trace& trace, std::span<const Node> nodes);

  std::span<const Node> nodes() const { return nodes_; }
  bool covers(NodeId id) const { return !nodes_.empty() && id >= nodes_.front().id && id <= nodes_.back().id; }

  // Without the engine's additions.
  const std::vector<const Op*>& ops_of(const Node& node) const { return run_of(node).ops; }
  bool only_hands_on(const Node& node) const;

  // Whether a backward pass began at it.
  bool is_root(const Node& node) const { return run_of(node).slots.empty(); }

  const std::vector<const Value*>& incoming(const Node& node) const { return run_of(node).incoming; }
  const Value* on_edge(const Node& node, std::size_t edge) const { return run_of(node).outgoing[edge]; }  // or null
  std::optional<GradientNorm> norm(const Node& node) const;

  // A leaf's .grad after these nodes, or null if they left it alone.
  const Value* of_leaf(const Identity& leaf) const;

 private:
  struct EdgeRef {
    std::size_t run;
    std::size_t edge;
  };
  // One of a node's inputs, and the edges that led to it.
  struct Slot {
    std::uint32_t input = 0;
    std::vector<EdgeRef> edges;
    const Value* sum = nullptr;
  };
  struct Run {
    OpId pass = 0;
    std::vector<const Op*> ops;
    std::vector<Slot> slots;
    std::vector<const Value*> incoming;
    std::vector<const Value*> outgoing;
    const Value* stand_in = nullptr;  // has the elements of an incoming view that was never digested
  };
  using Waiting = std::unordered_map<Identity, std::vector<Slot>, IdentityHash>;

  const Run& run_of(const Node& node) const { return runs_[static_cast<std::size_t>(&node - nodes_.data())]; }
  void follow_seeds();
  bool is_gradient(ValueId id, OpId pass) const;
  void hand_on(std::size_t index, Waiting& waiting);
  std::size_t count_additions(std::size_t index) const;
  void find_incoming(std::size_t index);
  void look_back(std::size_t index);
  void find_returned(std::size_t index);

  const Trace& trace_;
  std::span<const Node> nodes_;
  std::vector<Run> runs_;
  std::vector<OpId> passes_;  // for each value, 1 + the last op before the pass whose seed it stems from, or 0
  std::unordered_map<Identity, const Value*, IdentityHash> leaves_;
};

NonFiniteFlags nonfinite_in(const Trace& trace, const Value& value);
std::optional<GradientNorm> norm_of(const Trace& trace, std::span<const Value* const> parts);

}  // namespace opscope
