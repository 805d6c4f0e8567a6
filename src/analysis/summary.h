// Ops, tensors and stacks with their ids looked up, so that they can outlive their trace.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "digest/digest.h"
#include "trace/records.h"

namespace opscope {

struct Trace;

struct SourceFrame {
  std::string file;
  std::uint32_t line = 0;
  std::string function;
  std::string source;
  CodeOwner owner = CodeOwner::kUser;

  bool operator==(const SourceFrame&) const = default;
};

struct TensorSummary {
  ValueId id = 0;
  std::string slot;  // "self", "tensors[2]"
  std::string name;  // of the parameter, buffer or optimizer state that it is part of
  DType dtype = DType::kOther;
  std::vector<std::int64_t> shape;
  std::string device;
  std::string special;
  std::string placement;  // of the DTensor that it is the local part of
  std::optional<Digest> digest;
  bool rearranged = false;
  Access access = Access::kRead;
  std::vector<OpId> producers;  // the ops that computed its values
};

struct ScalarSummary {
  using Item = std::variant<std::int64_t, double, bool, std::string>;
  std::string slot;
  std::vector<Item> items;
  bool is_list = false;

  std::string items_text() const;  // "2, 16"
};

// Where and when an op ran.
struct OpPlace {
  OpId id = 0;
  std::uint32_t rank = 0;
  std::uint64_t step = 0;
  Phase phase = Phase::kForward;
  std::string name;
  std::string node;                   // the autograd node that it ran in
  std::string forward_op;             // the op that made that node
  bool accumulates_gradient = false;  // that node is a leaf's
  std::string module;
  std::string module_type;
  std::string root_type;
  std::vector<SourceFrame> stack;  // innermost first

  // The innermost frame outside the framework, or else the innermost; null without a stack.
  const SourceFrame* line() const;
};

// One call of a group of processes, which has this name and number on all of them.
struct CollectiveKey {
  std::string group;
  std::uint64_t sequence = 0;
  std::uint32_t group_size = 0;

  auto operator<=>(const CollectiveKey&) const = default;
};

// Whether both have a source line, and it is the same.
bool is_same_line(const OpPlace& a, const OpPlace& b);

struct OpSummary : OpPlace {
  std::uint32_t thread = 0;
  std::uint64_t start_ns = 0;
  std::uint64_t duration_ns = 0;
  bool threw = false;
  std::vector<TensorSummary> inputs;
  std::vector<ScalarSummary> scalars;
  std::vector<TensorSummary> outputs;
  std::optional<CollectiveKey> collective;
};

OpPlace locate(const Trace& trace, const Op& op);
TensorSummary summarize(const Trace& trace, const Value& value);

std::optional<CollectiveKey> collective_of(const Trace& trace, const Op& op);

// With an `item`, lists are narrowed to that position: one parameter's share of a _foreach_ op.
OpSummary summarize(const Trace& trace, const Op& op, std::uint32_t item = 0);

// The frame that OpPlace::line() would give, without building the stack.
FrameId line_of(const Trace& trace, const Op& op);

std::string_view to_string(Phase phase);

}  // namespace opscope
