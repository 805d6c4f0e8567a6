#include "record/allocator_log.h"

#include <pthread.h>

#include <mutex>

#include "base/log.h"
#include "record/spin_lock.h"

namespace opscope {
namespace {

constinit SpinLock log_lock;
constinit std::atomic<bool> log_has_events = false;
// Never destroyed, because tensors are freed to the very end.
std::vector<AllocatorEvent>* logged = nullptr;

std::vector<AllocatorEvent>& events_under_lock() {
  if (logged != nullptr) return *logged;
  // Another thread may have been adding to the parent's.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    logged = nullptr;
    log_lock.unlock();
  });
  return *(logged = new std::vector<AllocatorEvent>);
}

}  // namespace

void log_allocator_event(const AllocatorEvent& event) noexcept {
  try {
    const std::lock_guard lock(log_lock);
    events_under_lock().push_back(event);
    log_has_events.store(true, std::memory_order_relaxed);
  } catch (const std::bad_alloc&) {
    warn("an allocation went unrecorded for lack of memory");
  }
}

void take_allocator_events(std::vector<AllocatorEvent>& events) {
  events.clear();
  const std::lock_guard lock(log_lock);
  events_under_lock().swap(events);
  log_has_events.store(false, std::memory_order_relaxed);
}

bool has_allocator_events() noexcept { return log_has_events.load(std::memory_order_relaxed); }

}  // namespace opscope
