#include "live/live_listener.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "report/graph/graph_report.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::live {
namespace {

Call call_of(const OpenCall& open, const OpenOp& op, const OpenAutogradNode* node) {
  return {open.site, open.type->name, node != nullptr ? std::string_view(node->name) : "", op.record.step,
          op.record.phase};
}

}  // namespace

bool LiveListener::is_needed() const {
  return log.is_on() || checker.is_on() || checker.has_error() || checked_threads != 0 || !rules.empty() ||
         !counts.empty() || node_stacks;
}

void LiveListener::begin_op(Recorder& recorder, const ThreadState& thread, const adapter::OpStart& start) {
  ThreadView& view = ThreadView::of(thread);
  const OpenOp& op = thread.ops[thread.open_ops - 1];
  view.calls.resize(thread.open_ops);
  view.calls.back() = {};
  if (op.site.suppressed) return;
  OpenCall& open = view.calls.back() = {start.type, &view.look_up(recorder, op.site)};
  const std::span inputs(start.tensors, start.tensor_count);
  const auto floating = std::ranges::find_if(inputs, is_floating, &adapter::Tensor::dtype);
  if (floating != inputs.end()) open.input_dtype = floating->dtype;
  const OpenAutogradNode* const node = view.node_at(thread, thread.nodes.size());
  const BlockRule rule = node != nullptr ? node->rule : BlockRule{};
  const Call call = call_of(open, op, node);

  std::unique_lock lock(mutex);
  open.level = rule.vlog_level ? *rule.vlog_level : log.level_of(call);
  open.check = checker.mode_for(call, thread_check ? thread_check : rule.check);
  if (open.level > 0) log.begin_op(call, open.level, start, recorder.framework());
  lock.unlock();
  // What a kernel leaves unwritten may hold anything, so a tensor that was non-finite before says nothing about it.
  for (const adapter::Tensor& input : open.check&& op.kind == OpKind::kKernel ? inputs : inputs.first(0)) {
    if (digest_tensor(input, recorder.framework()).value_or(Digest{}).nonfinite() != 0)
      open.spoilt_storages.push_back(input.storage);
  }
}

void LiveListener::end_op(Recorder& recorder, const ThreadState& thread, const adapter::OpEnd& end) {
  ThreadView& view = ThreadView::of(thread);
  if (thread.open_ops >= view.calls.size()) return;
  const OpenCall open = std::exchange(view.calls[thread.open_ops], {});
  if (open.type == nullptr) return;
  const OpenOp& op = thread.ops[thread.open_ops];
  const std::span outputs(end.outputs, end.output_count);
  const bool has_values = op.kind != OpKind::kView && op.kind != OpKind::kAllocate && op.kind != OpKind::kCollective &&
                          (op.selected || !is_kernel(op.kind));
  std::vector<TensorSummary> results;
  for (std::size_t i = 0; open.check && has_values && i < outputs.size(); ++i) {
    if (!is_floating(outputs[i].dtype) || outputs[i].is_in_flight ||
        std::ranges::count(open.spoilt_storages, outputs[i].storage) != 0)
      continue;
    const bool is_digested = op.selected && thread.digests[i];
    results.push_back(describe(outputs[i], open.type));
    results.back().digest = is_digested ? thread.digests[i] : digest_tensor(outputs[i], recorder.framework());
  }

  const std::lock_guard lock(mutex);
  if (open.level > 0) log.end_op(open.level, *open.type, end, op.first_sequence, recorder.framework());
  const Call call = call_of(open, op, view.node_at(thread, thread.nodes.size()));
  for (TensorSummary& result : results) checker.check(call, open.check.value_or(DebugMode{}), std::move(result));
  if (checker.has_error() && notify && thread.nodes.empty()) notify();
  if (!counts.empty()) count(open, outputs);
}

void LiveListener::begin_node(Recorder& recorder, const ThreadState& thread, const adapter::NodeStart& start) {
  ThreadView& view = ThreadView::of(thread);
  const std::size_t depth = thread.nodes.size();
  const OpPlace& site = view.look_up(recorder, thread.nodes.back().forward_site);
  const Call call{&site, start.name, {}, recorder.step(), Phase::kBackward};
  // A leaf's node goes with the one before it, and a nested pass with the node that started it.
  const bool follows_user = start.node.leaf != nullptr && depth <= view.nodes.size();
  const OpenAutogradNode* const model = follows_user ? &view.nodes[depth - 1] : view.node_at(thread, depth - 1);
  OpenAutogradNode node{thread.nodes.back().id, start.name, model != nullptr ? model->rule : BlockRule{}};

  const std::lock_guard lock(mutex);
  if (start.node.leaf == nullptr)
    apply_rules({static_cast<std::uint32_t>(start.node.thread), start.node.sequence}, node.rule);
  const int level = node.rule.vlog_level ? *node.rule.vlog_level : log.level_of(call);
  if (level > 0) log.begin_node(call, level, start);
  if (node_stacks) write_stack(call, *node_stacks);
  view.nodes.resize(depth);
  view.nodes.back() = std::move(node);
}

void LiveListener::end_step(std::uint64_t step, StepSignal signal) {
  constexpr std::string_view kSignals[] = {"optimizer.step()", "scaler.update()", "backward()", "opscope.step()"};
  live::log("opscope.steps", 1, fmt::format("step {} ended at {}", step, kSignals[static_cast<std::size_t>(signal)]));
}

void LiveListener::apply_rules(const NodeKey& key, BlockRule& applied) const {
  for (const auto& [id, rule] : std::views::reverse(rules)) {
    if (rule.vlog_level && rule.nodes.contains(key)) applied.vlog_level = rule.vlog_level;
    if (rule.check && rule.nodes.contains(key)) applied.check = rule.check;
  }
}

void LiveListener::count(const OpenCall& open, std::span<const adapter::Tensor> outputs) {
  std::vector<DType> dtypes;
  for (const adapter::Tensor& output : outputs) dtypes.push_back(output.dtype);
  dtypes.push_back(open.input_dtype);
  for (auto& [id, stats] : counts) stats.add(open.type->name, dtypes);
}

void LiveListener::write_stack(const Call& call, LogFile& file) {
  const std::string module = call.site->module.empty() ? "" : " in " + module_text(*call.site);
  const std::string stack = call.site->stack.empty() ? "  no stack was collected: its forward pass ran unrecorded\n"
                                                     : traceback_text(call.site->stack, "  ");
  const auto [entry, is_new] = nodes_written.insert(fmt::format("{}{}:\n{}\n", printable(call.name), module, stack));
  if (is_new) file.write(*entry);
}

}  // namespace opscope::live
