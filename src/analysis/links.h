// How a trace's values, ops and autograd nodes refer to one another.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/summary.h"
#include "base/hashing.h"
#include "trace/trace.h"

namespace opscope {

// Names a tensor whatever is written to it, or an autograd node however often it runs.
struct Identity {
  std::uint64_t owner = 0;  // a storage or a thread
  std::uint64_t position = 0;
  std::uint64_t extent = 0;  // 1 + a tensor's number of elements; 0 for a node

  bool is_none() const { return *this == Identity{}; }
  auto operator<=>(const Identity&) const = default;
};

struct IdentityHash {
  std::size_t operator()(const Identity& identity) const {
    return mix_hash(mix_hash(mix_hash(0, identity.owner), identity.position), identity.extent);
  }
};

Identity identity_of(const Trace& trace, const Value& value);

// The node that accumulates a leaf's gradient has the identity of that leaf.
Identity identity_of(const Trace& trace, const NodeKey& key);

inline std::size_t index_of(const Trace& trace, const Value& value) {
  return static_cast<std::size_t>(&value - trace.values.data());
}

bool has_role(const Trace& trace, const Value& value, Role role);

// The value itself, or those that it shows if it is memory that was read again after a write to it.
std::vector<const Value*> written_values(const Trace& trace, const Value& value);

// Whether an op's result depends on this input, or is a view of it.
bool is_used(const Trace& trace, const Op& op, const Port& input);

// The ops of a step.
std::span<const Op> ops_of_step(const Trace& trace, std::uint64_t step);

// Whether `stack` is `base`, or `base` with further frames on top.
bool stands_on(const Trace& trace, StackId stack, StackId base);

// The op that made the node, or else the ops within the custom function that did. If one line calls that function
// again and again, only `next_function`, the first op of the next call, tells where this one ended.
std::vector<const Op*> forward_ops_of(const Trace& trace, const Node& node, OpId next_function = 0);

// Where the node was made, in the step in which it ran.
OpPlace locate(const Trace& trace, const Node& node);

}  // namespace opscope
