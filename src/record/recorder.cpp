// The recorder's life and its steps. What happens for each op is in recorder_ops.cpp.
#include "record/recorder.h"

#include <algorithm>
#include <limits>

#include "base/secrets.h"
#include "record/listener.h"

namespace opscope {
namespace {

// Signallers are otherwise objects' addresses.
constexpr std::uint64_t kBackwardSignaller = 1;

}  // namespace

Recorder::Recorder(FolderMaker make_folder, RecorderOptions options, const adapter::Framework& framework,
                   StackSource& stacks)
    : options_(std::move(options)),
      framework_(framework),
      writer_([this, make = std::move(make_folder)] { return vitals_.keep_in(make()); }, options_.writer),
      symbols_(writer_, options_.selection),
      sites_(stacks, symbols_, mutex_),
      storages_(framework),
      values_(writer_, symbols_, framework, storages_),
      memory_(writer_, symbols_, framework, storages_, vitals_),
      saver_(options_.save, options_.writer.max_bytes, writer_, symbols_) {
  for (const auto& [key, value] : options_.properties) writer_.add(Property{key, value});
  follow_clock();
}

void Recorder::begin_backward(ThreadState& thread, std::span<void* const> roots, std::span<void* const> seeds) {
  if (!thread.nodes.empty()) return;
  thread.in_backward = true;
  failed_node_ = 0;
  // An optimizer that raised never reported its end.
  if (!thread.update_has_closure) thread.update_depth = 0;
  transact([&] {
    clock_.begin_backward();
    follow_clock();
    memory_.take_stock();
    for (void* root : roots) {
      if (const auto number = number_in(root)) vitals_.note_loss(clock_.step(), *number);
      const auto loss = mark(MarkKind::kLoss, root);
      if (!loss || !loss->is_nonfinite()) continue;
      alarm_.note_damage();
      writer_.note_damage();
    }
    for (void* seed : seeds) mark(MarkKind::kSeed, seed);
  });
}

void Recorder::fail_backward(const ThreadState& thread, std::string_view message) {
  if (!thread.nodes.empty()) return;
  transact([&] {
    if (step_is_selected())
      writer_.add(BackwardFailure{clock_.step(), last_op_, failed_node_, mask_secrets_in_text(message)});
  });
}

void Recorder::end_backward(ThreadState& thread, bool ends_step) {
  if (!thread.nodes.empty()) return;
  thread.in_backward = false;
  transact([&] {
    clock_.end_backward(thread.id);
    if (ends_step && thread.update_depth == 0) end_step(thread, kBackwardSignaller, StepSignal::kBackward);
  });
}

void Recorder::begin_update(ThreadState& thread, std::uint64_t signaller, bool has_closure) {
  thread.update_has_closure |= has_closure;
  if (thread.update_depth++ > 0) return;
  transact([&] {
    clock_.begin_update(signaller);
    follow_clock();
  });
}

void Recorder::end_update(ThreadState& thread, std::uint64_t signaller, std::optional<StepSignal> signal) {
  if (thread.update_depth == 0) return;
  if (signal == StepSignal::kOptimizer) transact([&] { vitals_.note_optimizer_step(); }, false);
  if (--thread.update_depth > 0) return;
  thread.update_has_closure = false;
  // An optimizer that runs inside backward steps once per parameter, and the end of backward ends the step.
  if (signal && thread.nodes.empty()) transact([&] { end_step(thread, signaller, *signal); });
}

void Recorder::mark_loss_scale(void* scale) {
  transact([&] {
    mark(MarkKind::kLossScale, scale);
    if (const auto number = number_in(scale)) vitals_.note_loss_scale(*number);
  });
}

bool Recorder::mark_passed_over(std::span<void* const> parameters) {
  bool is_selected = false;
  transact([&] {
    is_selected = step_is_selected();
    for (void* parameter : parameters) mark(MarkKind::kPassedOver, parameter, Need::kIdentity);
  });
  return is_selected;
}

void Recorder::note_data_wait(double seconds, std::uint64_t batches) {
  transact([&] { vitals_.note_data_wait(seconds, batches); }, false);
}

void Recorder::store_allocations() {
  transact([] {});
}

void Recorder::label(void* tensor, Role role, std::string_view name) {
  adapter::Tensor described;
  if (!framework_.describe(tensor, &described)) return;
  transact([&] { values_.label(described, role, symbols_.text(name)); });
}

std::filesystem::path Recorder::folder() {
  const std::lock_guard lock(mutex_);
  return writer_.folder();
}

std::uint64_t Recorder::step() {
  const std::lock_guard lock(mutex_);
  return clock_.step();
}

TracePosition Recorder::commit_all() {
  TracePosition position;
  transact([&] { position = {clock_.step(), last_op_, last_node_}; });
  return position;
}

bool Recorder::is_suspicious() {
  const std::lock_guard lock(mutex_);
  return alarm_.is_suspicious();
}

bool Recorder::take_suspicion() {
  const std::lock_guard lock(mutex_);
  return alarm_.take_suspicion();
}

void Recorder::finish(Outcome outcome, std::string_view message) {
  std::unique_lock lock(mutex_);
  if (!std::exchange(writer_is_open_, false)) return;
  framework_.observe(false);
  memory_.finish();
  storages_.clear();
  node_origins_.clear();
  saver_.finish();
  const Ending ending{outcome, now_ns(), message};
  vitals_.finish(ending);
  writer_.finish(ending);
  unwatch_dropped_storages(lock);
}

void Recorder::unwatch_dropped_storages(std::unique_lock<BriefLock>& lock) {
  thread_local std::vector<void*> dropped;
  storages_.take_dropped(dropped);
  lock.unlock();
  for (void* storage : dropped) framework_.unwatch_storage(storage);
  dropped.clear();
}

std::optional<LiveValue> Recorder::mark(MarkKind kind, void* handle, Need need) {
  adapter::Tensor tensor;
  if (!step_is_selected() || !framework_.describe(handle, &tensor)) return std::nullopt;
  const LiveValue value = values_.read(tensor, need);
  writer_.add(Mark{kind, clock_.step(), last_op_, value.id});
  return value;
}

std::optional<double> Recorder::number_in(void* handle) const {
  adapter::Tensor tensor;
  if (!framework_.describe(handle, &tensor)) return std::nullopt;
  const bool is_single = std::all_of(tensor.shape, tensor.shape + tensor.rank, [](auto size) { return size == 1; });
  const auto digest = is_single ? digest_tensor(tensor, framework_) : std::nullopt;
  if (!digest) return std::nullopt;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (digest->nan != 0) return std::numeric_limits<double>::quiet_NaN();
  return digest->pos_inf != 0 ? kInfinity : digest->neg_inf != 0 ? -kInfinity : digest->mean;
}

void Recorder::end_step(ThreadState& thread, std::uint64_t signaller, StepSignal signal) {
  clock_.end_step(signaller, thread.id, signal);
  if (step_is_selected()) writer_.add(StepEnd{clock_.step(), now_ns(), signal});
  memory_.take_stock();
  memory_.publish_peaks();
  if (Listener* const listening = listener()) listening->end_step(clock_.step(), signal);
  vitals_.end_step(clock_.step(), signal, now_ns());
  // The vitals need it, even if no step is selected yet.
  writer_.want_folder();
  follow_clock();
}

// Outside the selected steps the framework is not observed at all, so those run at full speed.
void Recorder::follow_clock() {
  if (clock_.step() != written_step_) {
    written_step_ = clock_.step();
    writer_.begin_step(written_step_);
  }
  memory_.set_step(clock_.step(), step_is_selected());
  const bool wanted =
      step_is_selected() || (clock_.has_ended() && options_.selection.steps.contains(clock_.step() + 1));
  if (wanted == observing_) return;
  observing_ = wanted;
  framework_.observe(wanted);
}

std::uint64_t Recorder::now_ns() const {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_time_).count());
}

}  // namespace opscope
