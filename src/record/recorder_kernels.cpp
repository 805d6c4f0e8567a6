// What the recorder does for kernels that get pointers: it finds what they have written by digesting it again.
#include <algorithm>
#include <ranges>

#include "record/opaque_call.h"
#include "record/recorder.h"

namespace opscope {
namespace {

// A kernel is taken to read this many of the results that its container has made before it.
constexpr std::size_t kMostMade = 8;
constexpr std::uint16_t kInputSlot = 0;
constexpr std::uint16_t kResultSlot = 1;

std::uint64_t first_byte_of(const adapter::Tensor& tensor) {
  return static_cast<std::uint64_t>(tensor.offset) * traits(tensor.dtype).bytes;
}

bool has_entered(const Container& container, const adapter::Tensor& tensor) {
  return std::ranges::count(container.entered, tensor.storage, &Container::Entered::storage) != 0;
}

std::uint32_t group_of(const Container& container, const adapter::Tensor& tensor) {
  const auto found = std::ranges::find_if(container.entered, [&](const Container::Entered& entered) {
    return entered.storage == tensor.storage && entered.first_byte == first_byte_of(tensor);
  });
  return found == container.entered.end() ? 0 : found->group;
}

void add_input(std::vector<Port>& inputs, ValueId value) {
  if (value != 0 && std::ranges::count(inputs, value, &Port::value) == 0)
    inputs.push_back({value, static_cast<std::uint32_t>(inputs.size() + 1), kInputSlot});
}

}  // namespace

const adapter::OpType& hidden_kernel_type(const std::string& name) {
  return intern_op_type(name, OpKind::kHiddenKernel, {"inputs", "results"});
}

void Recorder::enter_container(ThreadState& thread, Container container, std::span<const Crossing> tensors) {
  adapter::OpStart start;
  if (!framework_.pause(&start)) return;
  framework_.resume();
  container.site = capture_site(thread);
  container.thread = static_cast<std::uint32_t>(start.thread);
  container.nodes = thread.nodes.size();
  container.ops = thread.open_ops;
  {
    const std::lock_guard lock(mutex_);
    if (container.site.suppressed || !symbols_.is_selected(container.site.module) || graphs_.is_capturing()) return;
    container.op_before = last_op_;
  }
  thread.containers.push_back(std::move(container));
  add_to_container(thread, thread.containers.back().key, tensors);
}

void Recorder::add_to_container(ThreadState& thread, const void* key, std::span<const Crossing> tensors) {
  if (thread.containers.empty() || thread.containers.back().key != key) return;
  transact([&] {
    for (const Crossing& crossing : tensors) {
      adapter::Tensor tensor;
      if (!framework_.describe(crossing.tensor, &tensor) || values_.is_blank(tensor)) continue;
      thread.containers.back().entered.push_back(
          {values_.peek(tensor, DigestNeed::kStatistics).id, tensor.storage, first_byte_of(tensor), crossing.group});
    }
  });
}

void Recorder::leave_container(ThreadState& thread, const void* key, std::span<const Crossing> tensors) {
  const auto found = std::ranges::find(thread.containers | std::views::reverse, key, &Container::key);
  if (found.base() == thread.containers.begin()) return;
  Container container = std::move(*found);
  thread.containers.erase(std::prev(found.base()), thread.containers.end());
  // An optimizer's closure has replaced the gradients that entered.
  if (container.is_optimizer) container.entered.clear();
  std::vector<adapter::Tensor> group;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (adapter::Tensor tensor; framework_.describe(tensors[i].tensor, &tensor)) {
      tensor.access = Access::kOverwrite;
      group.push_back(tensor);
    }
    if (i + 1 < tensors.size() && tensors[i + 1].group == tensors[i].group) continue;
    find_hidden_kernel(thread, container, group, tensors[i].group);
    group.clear();
  }
}

// The innermost, if the op that is about to begin is its own code's, and not that of a module or pass that it runs.
Container* Recorder::container_around(ThreadState& thread, const Site& site, bool grad_enabled) {
  if (thread.containers.empty() || site.suppressed) return nullptr;
  Container& container = thread.containers.back();
  const bool in_closure = container.is_optimizer && thread.update_has_closure && grad_enabled;
  const bool is_own = container.site.module == site.module && container.nodes == thread.nodes.size() &&
                      container.ops == thread.open_ops && !in_closure;
  return is_own ? &container : nullptr;
}

void Recorder::check_before_op(ThreadState& thread, const Container& container, const adapter::OpStart& start) {
  // A launch is checked afterwards, and what is blank then is its own to fill.
  if (start.type->kind == OpKind::kKernel) return;
  for (const adapter::Tensor& tensor : std::span(start.tensors, start.tensor_count)) {
    if (!reads(tensor.access) || tensor.is_in_flight) continue;
    if (start.type->kind == OpKind::kContainer) {
      const std::lock_guard lock(mutex_);
      if (values_.is_blank(tensor)) continue;
    }
    find_hidden_kernel(thread, container, {&tensor, 1}, std::nullopt);
  }
}

void Recorder::note_made(ThreadState& thread, const OpenOp& op) {
  if (op.kind == OpKind::kView || op.kind == OpKind::kAllocate || op.kind == OpKind::kCollective) return;
  Container* const container = container_around(thread, op.site, op.record.phase == Phase::kForward);
  if (container == nullptr || (container->is_optimizer && op.kind == OpKind::kHiddenKernel)) return;
  std::vector<ValueId>& made = container->made;
  for (const Port& output : op.outputs) made.push_back(output.value);
  if (made.size() > kMostMade) made.erase(made.begin(), made.end() - kMostMade);
}

void Recorder::open_library_op(ThreadState& thread, const adapter::OpStart& start) {
  const OpenOp& op = thread.ops[thread.open_ops - 1];
  Container& container = thread.containers.emplace_back(Container{.key = &op,
                                                                  .type = &hidden_kernel_type(start.type->name),
                                                                  .site = op.site,
                                                                  .thread = op.record.thread,
                                                                  .nodes = thread.nodes.size(),
                                                                  .ops = thread.open_ops,
                                                                  .op_before = op.op_before});
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    if (reads(op.inputs[i].access)) container.entered.push_back({op.inputs[i].value, op.tensors[i].storage});
  }
}

// A result that no op within has touched is the library op's own. Any other may have been finished by a kernel.
void Recorder::close_library_op(ThreadState& thread, const adapter::OpEnd& end) {
  const OpenOp& op = thread.ops[thread.open_ops - 1];
  if (thread.containers.empty() || thread.containers.back().key != &op) return;
  const Container container = std::move(thread.containers.back());
  thread.containers.pop_back();
  std::vector<adapter::Tensor> results(end.outputs, end.outputs + end.output_count);
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(results, [&](const adapter::Tensor& result) {
      return !writer_is_open_ || !values_.is_computed_after(result, op.op_before);
    });
  }
  // Many an extension's schema does not say which arguments it writes.
  for (const adapter::Tensor& input : end.threw ? op.tensors.first(0) : op.tensors) {
    if (input.access == Access::kRead) results.push_back(input);
  }
  find_hidden_kernel(thread, container, results, 0);
}

// Without a group, it is that of the tensor.
void Recorder::find_hidden_kernel(ThreadState& thread, const Container& container,
                                  std::span<const adapter::Tensor> tensors, std::optional<std::uint32_t> group) {
  std::vector<Rewrite> rewrites;
  std::vector<Port> inputs;
  ReadContents read_contents{};
  {
    const std::lock_guard lock(mutex_);
    if (!writer_is_open_ || !step_is_selected()) return;
    // Otherwise a result without a digest may be that of an op which was left out.
    const bool sees_all = options_.selection.ops.is_everything() && options_.selection.modules.is_everything();
    for (const adapter::Tensor& tensor : tensors) {
      const bool leaves = sees_all && group && !container.is_optimizer && tensor.access == Access::kOverwrite;
      values_.add_rewrite(tensor, container.op_before, rewrites, leaves && !has_entered(container, tensor));
    }
    if (rewrites.empty()) return;
    if (!group) group = container.is_optimizer ? group_of(container, tensors.front()) : 0;
    for (const Container::Entered& entered : container.entered) {
      if (entered.group != *group) continue;
      add_input(inputs, entered.value);
      if (!rows_.is_on(clock_.step())) continue;
      const Contents contents = values_.history({.storage = entered.storage}).contents;
      read_contents[static_cast<std::size_t>(contents)] = true;
    }
    for (const adapter::Tensor& tensor : container.is_optimizer ? tensors : tensors.first(0)) {
      if (!values_.is_blank(tensor)) add_input(inputs, values_.read(tensor, DigestNeed::kIdentity).id);
    }
  }
  for (const Rewrite& rewrite : rewrites) add_input(inputs, rewrite.before);
  for (const ValueId value : container.made) add_input(inputs, value);
  std::uint32_t item = 0;
  for (Rewrite& rewrite : rewrites) std::tie(rewrite.tensor.slot, rewrite.tensor.item) = std::pair(kResultSlot, ++item);

  const adapter::OpStart start{.type = container.type, .thread = container.thread};
  OpenOp& op = open_op(thread, start, container.site);
  op.inputs = std::move(inputs);
  op.read_contents = read_contents;
  op.rewrites = std::move(rewrites);
  // On a device most of these turn out to have written nothing, and that is known too late for a listener.
  const bool is_certain = std::ranges::any_of(op.rewrites, &Rewrite::is_certain);
  if (is_certain) tell_listener(thread, start);
  close_kernel(thread, {.inputs_are_gone = true}, is_certain);
}

void Recorder::end_launch(ThreadState& thread, const adapter::OpEnd& end) {
  OpenOp& op = thread.ops[thread.open_ops - 1];
  op.rewrites.clear();
  for (const adapter::Tensor& tensor : end.threw ? op.tensors.first(0) : op.tensors) {
    const std::lock_guard lock(mutex_);
    if (!writer_is_open_) break;
    if (op.selected) {
      values_.add_rewrite(tensor, op.op_before, op.rewrites);
    } else if (!tensor.requires_grad || !values_.history(tensor).is_trained || op.record.phase == Phase::kOptimizer) {
      op.rewrites.push_back({.tensor = tensor});
    }
  }
  close_kernel(thread, end, true);
}

void Recorder::close_kernel(ThreadState& thread, adapter::OpEnd end, bool tells_listener) {
  OpenOp& op = thread.ops[thread.open_ops - 1];
  std::vector<adapter::Tensor> written;
  for (const Rewrite& rewrite : op.rewrites) {
    written.push_back(rewrite.tensor);
    written.back().access = rewrite.before == 0 ? Access::kOverwrite : Access::kUpdate;
    const auto input = std::ranges::find(op.inputs, rewrite.before, &Port::value);
    if (rewrite.is_certain && input != op.inputs.end()) input->access = Access::kUpdate;
  }
  end.outputs = written.data();
  end.output_count = written.size();
  close_op(thread, end);
  if (tells_listener) tell_listener(thread, end);
}

}  // namespace opscope
