#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "digest/digest.h"
#include "opscope/adapter.h"
#include "record/captured_graphs.h"
#include "record/container.h"
#include "record/open_module_calls.h"
#include "record/site_table.h"
#include "record/value_tracker.h"
#include "trace/saved_tensors.h"

namespace opscope {

// An op between its start and its end.
struct OpenOp {
  Op record;
  OpKind kind = OpKind::kCompute;
  bool selected = false;
  bool inputs_have_nan = false;
  bool inputs_have_inf = false;
  bool has_input_in_flight = false;
  bool may_apply_weight = false;
  bool leaves_table_unread = false;                           // its first tensor
  std::optional<std::span<const std::int64_t>> written_rows;  // of that, if it is a large table
  ReadContents read_contents{};
  Site site;
  OpId op_before = 0;
  std::uint64_t first_sequence = 0;
  std::span<const adapter::Tensor> tensors;
  std::vector<Port> inputs;  // one for each of `tensors`
  std::vector<Port> outputs;
  std::vector<Scalar> scalars;
  std::vector<Rewrite> rewrites;                // of a kernel, one for each output
  const adapter::OpType* saved_type = nullptr;  // null unless its tensors are saved
  bool is_saved_if_bad = false;                 // only if it makes a NaN or Inf
  std::vector<WholeTensor> saved;
};

// A tensor whose gradient is accumulated.
struct Leaf {
  const void* identity = nullptr;
  ValueId value = 0;
};

struct OpenNode {
  NodeId id = 0;
  Site forward_site;
  const void* outer_frame = nullptr;  // that of the call to backward
  Leaf leaf;
  void* main_gradient = nullptr;  // the handle of the tensor to which a hook moves the leaf's gradient, until marked
};

struct Replay {
  const void* key = nullptr;
  std::optional<CapturedGraph> graph;
  bool is_op = false;  // ops are being observed
};

// What the recorder keeps for one thread. Only that thread touches it.
struct ThreadState {
  std::uint64_t id = 0;
  StackCache stack;
  std::deque<OpenOp> ops;  // entries past open_ops are kept for their buffers
  std::size_t open_ops = 0;
  std::vector<OpenNode> nodes;
  std::vector<Container> containers;
  std::optional<Replay> replay;
  OpenModuleCalls module_calls;
  Site last_node_site;
  bool in_backward = false;
  int update_depth = 0;
  bool update_has_closure = false;
  bool clears_gradients = false;  // it is in an optimizer's zero_grad
  std::vector<std::optional<Digest>> digests;
  std::vector<NodeEdge> edges;
};

}  // namespace opscope
