// The recorder's life. recorder.h says which file has the rest.
#include "record/recorder.h"

#include <algorithm>

#include "base/log.h"

namespace opscope {

Recorder::Recorder(FolderMaker make_folder, RecorderOptions options, const adapter::Framework& framework,
                   StackSource& stacks)
    : options_(std::move(options)),
      framework_(framework),
      writer_([this, make = std::move(make_folder)] { return vitals_.keep_in(make()); }, options_.writer),
      symbols_(writer_, options_.selection),
      sites_(stacks, symbols_, mutex_),
      storages_(framework),
      devices_(framework),
      values_(writer_, symbols_, framework, storages_, devices_, std::bind_front(&Recorder::note_late_nonfinite, this)),
      graphs_(framework, symbols_, storages_),
      memory_(writer_, symbols_, framework, storages_, vitals_),
      saver_(options_.save, options_.writer.max_bytes, writer_, symbols_, framework.devices),
      rows_(options_.row_steps, options_.writer.max_bytes, writer_, values_, devices_, framework.parallel_for),
      optimizers_(writer_, symbols_),
      steps_(options_.selection.steps, options_.every),
      clock_(options_.replay ? options_.replay->bad.step - options_.replay->twin : 0) {
  for (const auto& [key, value] : options_.properties) writer_.add(Property{key, value});
  const std::chrono::nanoseconds started = std::chrono::system_clock::now().time_since_epoch();
  writer_.add(Property{"started_unix_ns", std::to_string(started.count())});
  add_filters();
  if (options_.replay) writer_.add(options_.replay->bad);
  follow_clock();
}

void Recorder::add_filters() {
  const auto texts = [&](const std::vector<std::string>& patterns) {
    std::vector<TextId> ids(patterns.size());
    std::ranges::transform(patterns, ids.begin(), [&](const std::string& pattern) { return symbols_.text(pattern); });
    return ids;
  };
  static_assert(Filters::kOpenEnd == StepRange::kOpenEnd);
  const auto& [steps, ops, modules] = options_.selection;
  writer_.add(Filters{steps.first, steps.end, options_.every, texts(ops.only), texts(ops.skip), texts(modules.only),
                      texts(modules.skip)});
}

void Recorder::store_allocations() {
  transact([] {});
}

std::filesystem::path Recorder::folder() {
  const std::lock_guard lock(mutex_);
  return writer_.folder();
}

void Recorder::move_folder(const std::function<std::filesystem::path(const std::filesystem::path&)>& move) {
  transact([&] {
    if (writer_.folder().empty()) return;
    vitals_.move_with([&] {
      writer_.note_moved_to(move(writer_.folder()));
      return writer_.folder();
    });
  });
}

void Recorder::add_notice(std::string_view message) {
  transact([&] {
    if (notices_.emplace(message).second) writer_.add(Notice{message});
  });
}

void Recorder::note_exception_at(std::span<const FrameDescription> frames) {
  transact([&] {
    exception_stack_ = 0;
    for (const FrameDescription& frame : frames) {
      if (frame.use != FrameUse::kHidden) exception_stack_ = symbols_.stack(exception_stack_, symbols_.frame(frame));
    }
  });
}

std::uint64_t Recorder::step() {
  const std::lock_guard lock(mutex_);
  return clock_.step();
}

bool Recorder::step_has_ended() {
  const std::lock_guard lock(mutex_);
  return clock_.has_ended();
}

bool Recorder::step_is_recorded() {
  const std::lock_guard lock(mutex_);
  return step_is_selected();
}

bool Recorder::is_observing() {
  const std::lock_guard lock(mutex_);
  return observing_;
}

TracePosition Recorder::commit_all() {
  TracePosition position;
  transact([&] { position = {clock_.step(), last_op_, last_node_}; });
  return position;
}

bool Recorder::wait_for_devices() {
  bool is_used = false;
  transact([&] {
    devices_.drain();
    is_used = devices_.has_been_used();
  });
  return is_used;
}

bool Recorder::nan_flag_is_raised() {
  const std::lock_guard lock(mutex_);
  return nan_flag_.is_raised();
}

bool Recorder::lower_nan_flag() {
  const std::lock_guard lock(mutex_);
  return nan_flag_.lower();
}

void Recorder::finish(Outcome outcome, std::string_view message) {
  stalls_.stop();
  std::unique_lock lock(mutex_);
  if (!std::exchange(writer_is_open_, false)) return;
  for (const std::string& loss : devices_.finish()) writer_.add(Notice{loss});
  framework_.observe(false);
  memory_.finish();
  graphs_.clear();
  storages_.clear();
  node_origins_.clear();
  saver_.finish();
  const Ending ending{outcome, now_ns(), message, exception_stack_};
  writer_.note_final_length(vitals_path(writer_.folder()), vitals_.finish(ending));
  writer_.add(Property{"last_op", std::to_string(last_op_)});
  writer_.finish(ending);
  vitals_.seal();
  unwatch_dropped_storages(lock);
}

void Recorder::unwatch_dropped_storages(std::unique_lock<SpinLock>& lock) {
  thread_local std::vector<void*> dropped;
  storages_.take_dropped(dropped);
  lock.unlock();
  for (void* storage : dropped) framework_.unwatch_storage(storage);
  dropped.clear();
}

void Recorder::mark_stream(CollectiveId reached) {
  if (collective_device_ != nullptr && !graphs_.is_capturing() && !devices_.is_capturing(collective_device_))
    stalls_.mark(collective_device_, reached);
}

void Recorder::note_stall(bool is_stalled, CollectiveId reached) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (!writer_is_open_) return;
    writer_.add(DeviceStall{is_stalled, now_ns(), reached});
    writer_.commit();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void Recorder::note_late_nonfinite(const Digest& digest, const StorageHistory& history) {
  if (history.last_write_phase != Phase::kForward) nan_flag_.raise();
  if (digest.nan != 0 && history.is_trained) writer_.note_damage();
}

// Outside the selected steps the framework is not observed at all, so those run at full speed.
void Recorder::follow_clock() {
  if (clock_.step() != written_step_) {
    // A file should hold the digests and rows of its own values, since its neighbours may be deleted.
    writer_.commit();
    if (writer_.file_is_full() && !graphs_.is_capturing()) devices_.drain();
    written_step_ = clock_.step();
    writer_.begin_step(written_step_);
    node_origins_.begin_step(written_step_);
  }
  memory_.set_step(clock_.step(), steps_.contains(clock_.step()));
  const bool wanted =
      graphs_.is_capturing() || step_is_selected() || (clock_.has_ended() && steps_.contains(clock_.step() + 1));
  if (wanted == observing_) return;
  observing_ = wanted;
  if (wanted) storages_.forget_contents();
  framework_.observe(wanted);
}

std::uint64_t Recorder::now_ns() const {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_time_).count());
}

}  // namespace opscope
