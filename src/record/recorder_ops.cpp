// What the recorder does for each op.
#include <algorithm>
#include <numeric>

#include "record/listener.h"
#include "record/recorder.h"

namespace opscope {
namespace {

bool has_values_at_its_end(OpKind kind) {
  return kind == OpKind::kCompute || kind == OpKind::kRandom || kind == OpKind::kContainer || is_kernel(kind);
}

// Gloo makes some results in a buffer of its own, and copies them over when the program waits.
bool completes_collective(const adapter::OpStart& start, ValueTracker& values) {
  return start.tensor_count == 2 && start.type->is_copy && !start.tensors[0].is_in_flight &&
         values.is_pending(start.tensors[0]) && values.history(start.tensors[1]).last_write == 0;
}

}  // namespace

void Recorder::begin_op(ThreadState& thread, const adapter::OpStart& start) {
  {
    // They load while the stack is walked.
    constexpr std::size_t kMostPrefetched = 4;
    const std::lock_guard lock(mutex_);
    for (const adapter::Tensor& tensor : std::span(start.tensors, std::min(start.tensor_count, kMostPrefetched)))
      storages_.prefetch(tensor.storage);
  }
  const Site site = capture_site(thread, start.in_backward);
  if (Container* const container = container_around(thread, site, start.grad_enabled))
    check_before_op(thread, *container, start);
  const OpenOp& op = open_op(thread, start, site);
  if (op.kind == OpKind::kContainer && op.selected) open_library_op(thread, start);
  tell_listener(thread, start);
}

void Recorder::end_op(ThreadState& thread, const adapter::OpEnd& end) {
  if (thread.open_ops == 0) return;  // it began during an earlier recording
  const OpKind kind = thread.ops[thread.open_ops - 1].kind;
  if (kind == OpKind::kKernel) {
    end_launch(thread, end);
    return;
  }
  if (kind == OpKind::kContainer) close_library_op(thread, end);
  close_op(thread, end);
  tell_listener(thread, end);
}

void Recorder::tell_listener(const ThreadState& thread, const adapter::OpStart& start) {
  if (Listener* const listening = listener()) listening->begin_op(*this, thread, start);
}

void Recorder::tell_listener(const ThreadState& thread, const adapter::OpEnd& end) {
  if (Listener* const listening = listener()) listening->end_op(*this, thread, end);
}

OpenOp& Recorder::open_op(ThreadState& thread, const adapter::OpStart& start, Site site) {
  if (thread.open_ops == thread.ops.size()) thread.ops.emplace_back();
  OpenOp& op = thread.ops[thread.open_ops++];
  op.kind = start.type->kind;
  op.site = site;
  op.selected = false;
  op.tensors = {start.tensors, start.tensor_count};
  op.first_sequence = start.next_sequence;
  op.record = {.node = thread.nodes.empty() ? 0 : thread.nodes.back().id,
               .stack = site.stack,
               .module = site.module,
               .thread = static_cast<std::uint32_t>(start.thread)};
  if (site.suppressed) return op;

  bool check_is_due = false;
  {
    const std::lock_guard lock(mutex_);
    if (!writer_is_open_) return op;
    place(thread, start, op);
    const auto type = symbols_.op_type(*start.type);
    op.record.type = type.id;
    op.selected = type.selected && symbols_.is_selected(site.module) && step_is_selected();
    if (last_collective_ != 0 && completes_collective(start, values_)) {
      op.selected = false;
      op.kind = OpKind::kView;
    }
    if (graphs_.is_capturing()) graphs_.note_start(start);
    // The reduction is about to take the gradient out of sight.
    if (op.kind == OpKind::kCollective && !thread.nodes.empty()) mark_main_gradient(thread.nodes.back());
    if (op.selected) read_arguments(start, op, type.reads_part);
    if (op.selected && keeps_rows_of(op)) rows_.begin_op(op, *start.type);
    devices_.submit();
    if (start.group != nullptr && step_is_selected()) add_collective(start, op);
    if (op.selected && saver_.is_on()) saver_.begin_op(op, *start.type);
    check_is_due = op.record.node == 0 && nan_flag_.take_due_check(last_op_);
    if (check_is_due) writer_.note_damage();
  }
  if (check_is_due && options_.request_check) options_.request_check();
  // Timing a view would take about as long as the view.
  if (op.kind != OpKind::kView) op.record.start_ns = now_ns();
  return op;
}

void Recorder::close_op(ThreadState& thread, const adapter::OpEnd& end) {
  OpenOp& op = thread.ops[--thread.open_ops];
  if (op.record.collective != 0) transact([&] { mark_stream(op.record.collective); }, false);
  if (!op.selected) {
    transact([&] { skip_op(op, end); }, true, &op.record);
    return;
  }
  const bool is_view = op.kind == OpKind::kView;
  if (!is_view) op.record.duration_ns = now_ns() - op.record.start_ns;
  // Digests are most of the work, and other threads need not wait for them.
  thread.digests.clear();
  for (const adapter::Tensor& output : std::span(end.outputs, end.output_count)) {
    const bool has_values = has_values_at_its_end(op.kind) && !output.is_in_flight && !op.written_rows;
    thread.digests.push_back(has_values ? digest_tensor(output, framework_) : std::nullopt);
  }
  constexpr OpId kMostViewsHeldBack = 16;
  transact([&] { record_op(thread, op, end); }, !is_view || op.op_before % kMostViewsHeldBack == 0, &op.record);
  if (!thread.containers.empty()) note_made(thread, op);
}

// In backward, the frames entered since the node began stand on that node's forward stack.
// On a thread of autograd's, those outside any node stand on the call to backward.
Site Recorder::capture_site(ThreadState& thread, bool in_backward) {
  if (thread.nodes.empty()) {
    Site base;
    if (in_backward && !thread.in_backward) {
      const std::lock_guard lock(mutex_);
      base = backward_site_;
    }
    return sites_.capture(thread.stack, base, nullptr);
  }
  return sites_.capture(thread.stack, thread.nodes.back().forward_site, thread.nodes.back().outer_frame);
}

void Recorder::place(ThreadState& thread, const adapter::OpStart& start, OpenOp& op) {
  // An optimizer calls its closure with gradients on, and does its own work with them off.
  const bool in_closure = thread.update_has_closure && start.grad_enabled;
  StepClock::OpFacts facts{.thread = thread.id,
                           .in_backward = start.in_backward || thread.in_backward || !thread.nodes.empty(),
                           .in_module = op.site.module != 0,
                           .in_update = thread.update_depth > 0 && !in_closure,
                           .grad_enabled = start.grad_enabled};
  const bool needs_history = clock_.is_winding_up() && !facts.in_update && !facts.in_backward;
  for (const adapter::Tensor& tensor : std::span(start.tensors, start.tensor_count)) {
    // detach() and zeros_like() take such tensors too, and start no forward pass.
    facts.makes_node |= start.grad_enabled && tensor.requires_grad && reads(tensor.access);
    if (!needs_history) continue;
    const StorageHistory history = values_.history(tensor);
    facts.newest_input_write = std::max(facts.newest_input_write, history.last_write);
    facts.touches_training_state |= history.is_trained || history.last_write_phase != Phase::kForward;
  }
  // item() takes the loss, and starts none either.
  facts.makes_node &= start.type->returns_tensors;
  op.record.phase = clock_.place_op(facts, last_op_);
  op.record.in_optimizer = op.record.phase == Phase::kOptimizer && (facts.in_update || thread.clears_gradients);
  follow_clock();
  op.record.step = clock_.step();
  op.op_before = last_op_;
}

void Recorder::read_arguments(const adapter::OpStart& start, OpenOp& op, bool reads_part) {
  op.inputs.clear();
  op.written_rows = start.writes_rows ? std::optional(std::span(start.rows, start.row_count)) : std::nullopt;
  const bool has_table =
      start.writes_rows || (reads_part && !op.tensors.empty() && adapter::is_large_table(op.tensors.front()));
  op.leaves_table_unread = has_table && values_.read_table(op.tensors.front()).digest_owner == 0;
  op.inputs_have_nan = op.inputs_have_inf = op.has_input_in_flight = false;
  for (const adapter::Tensor& tensor : op.tensors) {
    // A kernel's arguments say nothing of what it does with them, but it has no use for reading blank memory.
    const bool is_blank = (op.kind == OpKind::kKernel || op.kind == OpKind::kContainer) && values_.is_blank(tensor);
    Access access = op.kind == OpKind::kKernel ? Access::kRead : tensor.access;
    if (is_blank && reads(access) && values_.is_wholly_blank(tensor)) access = Access::kOverwrite;
    const bool is_left_alone = is_blank || tensor.is_in_flight || (op.leaves_table_unread && op.inputs.empty());
    const DigestNeed need = reads(access) && !is_left_alone ? DigestNeed::kStatistics : DigestNeed::kIdentity;
    const LiveValue value = values_.read(tensor, need);
    op.inputs.push_back({value.id, tensor.item, tensor.slot, access});
    op.has_input_in_flight |= tensor.is_in_flight;
    op.inputs_have_nan |= reads(access) && value.has_nan;
    op.inputs_have_inf |= reads(access) && value.has_inf;
  }
  op.scalars.clear();
  for (const adapter::Scalar& scalar : std::span(start.scalars, start.scalar_count)) {
    const char* const slot = scalar.slot < start.type->slot_count ? start.type->slots[scalar.slot] : "";
    const std::int64_t bits =
        scalar.kind == ScalarKind::kText ? symbols_.argument_text(slot, scalar.text) : scalar.bits;
    op.scalars.push_back({bits, scalar.item, scalar.slot, scalar.kind});
  }
}

void Recorder::add_collective(const adapter::OpStart& start, OpenOp& op) {
  const std::span tensors(start.tensors, start.tensor_count);
  // The receivers of a broadcast read nothing, and must still agree with the sender on its size.
  const bool only_receives = std::ranges::none_of(tensors, reads, &adapter::Tensor::access);
  std::uint64_t elements = 0;
  for (const adapter::Tensor& tensor : tensors) {
    if (only_receives || reads(tensor.access))
      elements += std::accumulate(tensor.shape, tensor.shape + tensor.rank, std::uint64_t{1}, std::multiplies());
  }
  const auto on_device = std::ranges::find_if(tensors, &adapter::Tensor::is_on_device);
  collective_device_ = on_device != tensors.end() && on_device->memory != nullptr ? on_device->device : nullptr;
  mark_stream(last_collective_);
  const TextId group = symbols_.text(start.group);
  const Op& record = op.record;
  op.record.collective = ++last_collective_;
  writer_.add(Collective{record.collective, record.step, now_ns(), record.type, record.stack, record.module,
                         record.phase, group, start.group_size, ++collectives_by_group_[group], elements});
  writer_.commit();
}

void Recorder::skip_op(const OpenOp& op, const adapter::OpEnd& end) {
  if (end.next_sequence > op.first_sequence) {
    node_origins_.claim(op.record.thread, op.first_sequence, end.next_sequence, {op.site});
  }
  if (op.kind == OpKind::kView) return;
  if (graphs_.is_capturing() && op.kind != OpKind::kKernel) graphs_.note_results({end.outputs, end.output_count});
  for (const adapter::Tensor& output : std::span(end.outputs, end.output_count)) {
    // A selected kernel may fill it.
    if (op.kind == OpKind::kAllocate && !op.site.suppressed && step_is_selected()) {
      values_.write(output, {.origin = Origin::kUninitialized}, std::nullopt);
    } else {
      values_.forget(output);
    }
  }
}

void Recorder::record_op(ThreadState& thread, OpenOp& op, const adapter::OpEnd& end) {
  if (op.written_rows && end.output_count != 0 && !op.leaves_table_unread)
    thread.digests.front() = values_.digest_table(end.outputs[0], *op.written_rows);
  const bool is_unexplained = std::ranges::any_of(thread.digests, [&](const std::optional<Digest>& digest) {
    return digest && !op.inputs_have_nan && (digest->nan != 0 || (digest->nonfinite() != 0 && !op.inputs_have_inf));
  });
  if (is_unexplained && !end.inputs_are_gone) recheck_inputs(op, end);

  op.record.id = ++last_op_;
  thread.module_calls.note_op(op.record);
  op.outputs.clear();
  for (std::size_t i = 0; i < end.output_count; ++i) {
    const adapter::Tensor& tensor = end.outputs[i];
    const LiveValue value = record_output(op, i, tensor, thread.digests[i]);
    op.outputs.push_back({value.id, tensor.item, tensor.slot, tensor.access});
    nan_flag_.note_output(value, tensor.requires_grad, op.record.phase, op.site);
    if (op.has_input_in_flight) digest_source_in_flight(op, tensor, value);
    if (value.has_nan && values_.history(tensor).is_trained) writer_.note_damage();
  }
  if (end.next_sequence > op.first_sequence) {
    op.record.created_node = end.next_sequence;
    node_origins_.claim(op.record.thread, op.first_sequence, end.next_sequence, {op.site, op.record.id});
  }
  // Another thread may have moved the clock on, and a step must not reappear in a later file.
  op.record.step = clock_.step();
  if (op.kind == OpKind::kView) op.record.start_ns = last_time_ns_;
  last_time_ns_ = op.record.start_ns + op.record.duration_ns;
  op.record.threw = end.threw;
  op.record.inputs = op.inputs;
  op.record.outputs = op.outputs;
  op.record.scalars = op.scalars;
  writer_.add(op.record);
  if (keeps_rows_of(op)) rows_.end_op(op, {end.outputs, end.output_count});
  const Mishap mishap = options_.replay || (is_unexplained && has_batches_) ? note_mishap(op, end) : Mishap::kNone;
  if (saver_.is_on()) saver_.end_op(op, end, mishap);
}

LiveValue Recorder::record_output(const OpenOp& op, std::size_t index, const adapter::Tensor& tensor,
                                  const std::optional<Digest>& digest) {
  ValueTracker::Writer writer{.op = op.record.id,
                              .phase = op.record.phase,
                              .is_pending = tensor.is_in_flight,
                              .is_in_chunks = op.written_rows && digest};
  switch (op.kind) {
    case OpKind::kView: return values_.view(tensor, op.record.id);
    case OpKind::kAllocate: writer.origin = Origin::kUninitialized; break;
    case OpKind::kImport: writer.origin = Origin::kOutside; break;
    case OpKind::kCollective: writer.is_pending = true; break;
    case OpKind::kContainer:
      if (!values_.is_computed_after(tensor, op.op_before)) break;
      writer.source = values_.read(tensor, DigestNeed::kIdentity).id;
      writer.is_pending = values_.is_pending(tensor);
      break;
    case OpKind::kKernel:
    case OpKind::kHiddenKernel:
      if (!op.rewrites[index].is_certain)
        std::tie(writer.origin, writer.source) = std::pair(Origin::kUnverified, op.rewrites[index].before);
      break;
    default: break;
  }
  const LiveValue value = values_.write(tensor, writer, writer.is_pending ? std::nullopt : digest);
  return tensor.is_on_device && has_values_at_its_end(op.kind) ? values_.peek(tensor, DigestNeed::kOwnOrder) : value;
}

// An earlier copy that was not recorded, as in a hook for saved tensors, may still be filling the source of one to a
// device. What arrives there has the digest that the source will have.
void Recorder::digest_source_in_flight(const OpenOp& op, const adapter::Tensor& copy, const LiveValue& value) {
  for (const adapter::Tensor& source : op.tensors) {
    if (!source.is_in_flight || !reads(source.access) || source.item != copy.item) continue;
    const LiveValue known = values_.read(source, DigestNeed::kIdentity);
    if (known.digest_owner != 0) continue;
    const bool is_exact = source.dtype == copy.dtype &&
                          std::ranges::equal(std::span(source.shape, source.rank), std::span(copy.shape, copy.rank));
    if (is_exact && value.digest_owner != 0) {
      writer_.add(LateDigest{known.id, {.lender = value.digest_owner}});
    } else {
      values_.peek(source, DigestNeed::kStatistics);
    }
  }
}

// Before an op is made to look guilty: a write through NumPy or a raw pointer leaves an input's digest out of date.
void Recorder::recheck_inputs(OpenOp& op, const adapter::OpEnd& end) {
  const std::span outputs(end.outputs, end.output_count);
  for (std::size_t i = op.leaves_table_unread ? 1 : 0; i < op.tensors.size(); ++i) {
    const adapter::Tensor& input = op.tensors[i];
    const bool was_written = std::ranges::count(outputs, input.storage, &adapter::Tensor::storage) != 0;
    if (input.access == Access::kRead && !was_written && !input.is_in_flight)
      op.inputs[i].value = values_.read_again(input).id;
  }
}

}  // namespace opscope
