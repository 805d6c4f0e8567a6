// What the recorder does when a module returns.
#include "record/recorder.h"

namespace opscope {

void Recorder::end_module_call(ThreadState& thread, const void* module, std::span<void* const> outputs) {
  const std::optional<OpenModuleCall> open = thread.module_calls.leave(module);
  if (!open || open->first_op == 0) return;
  // The thread's latest stack lay within this call, so nothing needs to be looked up.
  const auto place = thread.stack.find_call(module);
  if (!place) return;
  ModuleCall call{.module = place->module,
                  .thread = open->thread,
                  .first_op = open->first_op,
                  .mode = open->mode,
                  .is_outermost = place->caller == 0 && thread.nodes.empty()};
  if (call.is_outermost) {
    transact([&] { add_module_call(call, outputs, thread.nodes.empty()); });
    return;
  }
  const std::lock_guard lock(mutex_);
  if (writer_is_open_) add_module_call(call, outputs, thread.nodes.empty());
}

void Recorder::add_module_call(ModuleCall call, std::span<void* const> outputs, bool is_forward) {
  returned_values_.clear();
  bool may_have_nan = outputs.empty();
  for (void* handle : outputs) {
    adapter::Tensor tensor;
    std::optional<LiveValue> value = framework_.describe(handle, &tensor) ? values_.find(tensor) : std::nullopt;
    // A slice gets its digest when it is read, which a model's output may never be.
    if (value && call.is_outermost) value = values_.peek(tensor, DigestNeed::kStatistics);
    if (value && is_forward && rows_.is_on(clock_.step()) && step_is_selected())
      rows_.note_return(tensor, value->id, call.is_outermost, clock_.step());
    returned_values_.push_back(value ? value->id : 0);
    may_have_nan |= !value || value->has_nan;
  }
  if (call.is_outermost) nan_flag_.note_model_return(may_have_nan);
  call.step = clock_.step();
  call.last_op = last_op_;
  call.outputs = returned_values_;
  writer_.add(call);
}

}  // namespace opscope
