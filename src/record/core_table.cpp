#include "record/core_table.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <string>

#include "base/log.h"
#include "record/device_table.h"
#include "record/listener.h"

namespace opscope {
namespace {

struct Activation {
  std::mutex mutex;
  std::shared_ptr<Recorder> recorder;
};

// Never destroyed: other threads may run ops while the process exits, and a forked child must leave its parent's
// files alone.
Activation*& activation() {
  static auto* instance = new Activation;
  return instance;
}

std::atomic<Recorder*> active_recorder = nullptr;
std::atomic<std::uint64_t> last_thread_id = 0;

void abandon_in_child() {
  active_recorder = nullptr;
  activation() = new Activation;
}

// A plain pointer is quicker to reach than a thread_local that has a constructor.
thread_local Attachment* last_attachment = nullptr;

Attachment* attach_anew() {
  struct Holder {
    Attachment attachment;
    ~Holder() { last_attachment = nullptr; }
  };
  thread_local Holder holder;
  const std::lock_guard lock(activation()->mutex);
  if (!activation()->recorder) return nullptr;
  holder.attachment = {activation()->recorder, {.id = ++last_thread_id}};
  return last_attachment = &holder.attachment;
}

}  // namespace

std::atomic<Listener*> active_listener = nullptr;

void activate(std::shared_ptr<Recorder> recorder) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, abandon_in_child);
  const std::lock_guard lock(activation()->mutex);
  active_recorder = recorder.get();
  activation()->recorder = std::move(recorder);
}

bool is_recording() noexcept { return active_recorder.load(std::memory_order_relaxed) != nullptr; }

void deactivate(Outcome outcome, std::string_view message) noexcept {
  try {
    std::unique_lock lock(activation()->mutex);
    active_recorder = nullptr;
    const auto recorder = std::move(activation()->recorder);
    lock.unlock();
    if (!recorder) return;
    if (outcome == Outcome::kRecorderFailed)
      warn("recording stopped, and the program goes on: " + std::string(message));
    recorder->finish(outcome, message);
  } catch (const std::exception& error) {
    if (outcome != Outcome::kRecorderFailed) warn(error.what());
  }
}

Attachment* existing_attachment() noexcept {
  Attachment* const known = last_attachment;
  return known != nullptr && known->recorder.get() == active_recorder.load(std::memory_order_acquire) ? known : nullptr;
}

Attachment* attach() {
  if (Attachment* const known = existing_attachment()) return known;
  return is_recording() ? attach_anew() : nullptr;
}

const adapter::Core& core_table() {
  static const adapter::Core table{
      .version = adapter::kVersion,
      .is_recording = is_recording,
      .begin_op =
          [](const adapter::OpStart* start) noexcept {
            with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.begin_op(thread, *start); });
          },
      .end_op =
          [](const adapter::OpEnd* end) noexcept {
            with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_op(thread, *end); });
          },
      .begin_node =
          [](const adapter::NodeStart* start) noexcept {
            with_recorder([&](Recorder& recorder, ThreadState& thread) {
              recorder.begin_node(thread, *start);
              if (Listener* const listening = listener()) listening->begin_node(recorder, thread, *start);
            });
          },
      .end_node =
          [](const adapter::Tensor* leaf, const adapter::Tensor* gradient) noexcept {
            with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_node(thread, leaf, gradient); });
          },
      .create_node =
          [](std::uint64_t id, std::uint64_t sequence) noexcept {
            with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.create_node(thread, id, sequence); });
          },
      .fail = [](const char* reason) noexcept { deactivate(Outcome::kRecorderFailed, reason); },
      .warn = [](const char* message) noexcept { warn(message); },
      .devices = device_table(),
  };
  return table;
}

}  // namespace opscope
