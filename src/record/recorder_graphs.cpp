// What the recorder does for CUDA graphs. A replay is one op, from what its captured ops read to what they leave.
#include "ops/made_up_ops.h"
#include "record/opaque_call.h"
#include "record/recorder.h"

namespace opscope {
namespace {

void number_ports(std::span<adapter::Tensor> tensors, std::uint16_t slot) {
  std::uint32_t item = 0;
  for (adapter::Tensor& tensor : tensors) std::tie(tensor.slot, tensor.item) = std::pair(slot, ++item);
}

}  // namespace

// A capture is observed in any step, since its graph may be replayed in a selected one.
void Recorder::begin_capture(const void* graph) {
  transact([&] {
    graphs_.begin_capture(graph);
    stalls_.set_paused(true);
    follow_clock();
  });
}

void Recorder::end_capture() {
  transact([&] {
    graphs_.end_capture();
    stalls_.set_paused(false);
    follow_clock();
  });
}

void Recorder::forget_graph(const void* graph) {
  transact([&] { graphs_.forget(graph); });
}

void Recorder::begin_replay(ThreadState& thread, const void* graph) {
  static const adapter::OpType& type = intern_op_type(kGraphReplayOp, OpKind::kKernel, {"inputs", "results", "ops"});
  Replay& replay = thread.replay.emplace(Replay{.key = graph});
  transact([&] {
    replay.graph = graphs_.find(graph);
    if (replay.graph && replay.graph->has_backward) clock_.begin_backward();
    if (replay.graph && replay.graph->signal) clock_.begin_update(reinterpret_cast<std::uintptr_t>(graph));
    follow_clock();
  });
  adapter::OpStart start{.type = &type};
  replay.is_op = framework_.pause(&start);
  if (!replay.is_op) return;
  const adapter::Scalar ops{.bits = replay.graph ? static_cast<std::int64_t>(replay.graph->ops) : 0, .slot = 2};
  if (replay.graph) {
    number_ports(replay.graph->inputs, 0);
    number_ports(replay.graph->outputs, 1);
    start.tensors = replay.graph->inputs.data();
    start.tensor_count = replay.graph->inputs.size();
    start.scalars = &ops;
    start.scalar_count = 1;
  }
  const bool only_updates = replay.graph && replay.graph->signal && !replay.graph->has_backward;
  // As a forward pass, it begins a step.
  start.grad_enabled = !only_updates;
  thread.update_depth += only_updates ? 1 : 0;
  framework_.resume();
  open_op(thread, start, capture_site(thread));
  thread.update_depth -= only_updates ? 1 : 0;
  tell_listener(thread, start);
}

void Recorder::end_replay(ThreadState& thread, bool threw) {
  if (!thread.replay) return;
  const Replay replay = std::move(*thread.replay);
  thread.replay.reset();
  const CapturedGraph graph = threw ? CapturedGraph{} : replay.graph.value_or(CapturedGraph{});
  if (replay.is_op) {
    OpenOp& op = thread.ops[thread.open_ops - 1];
    op.rewrites.clear();
    for (const adapter::Tensor& output : graph.outputs) op.rewrites.push_back({.tensor = output});
    transact([&] {
      for (const adapter::Tensor& input : graph.inputs) {
        if (op.selected && writes(input.access)) values_.add_rewrite(input, op.op_before, op.rewrites);
      }
      // It may have written anywhere.
      if (!replay.graph) storages_.forget_contents();
    });
    close_kernel(thread, {.threw = threw, .inputs_are_gone = true}, true);
  }
  transact([&] {
    if (graph.has_backward) {
      note_losses(graph.losses);
      for (const auto& [leaf, gradient] : graph.gradients) mark_gradient(identify_leaf(leaf), gradient);
      clock_.end_backward(thread.id);
    }
    if (graph.signal == StepSignal::kOptimizer) devices_.in_turn([this] { vitals_.note_optimizer_step(); });
    if (graph.signal) end_step(thread, reinterpret_cast<std::uintptr_t>(replay.key), *graph.signal);
  });
}

}  // namespace opscope
