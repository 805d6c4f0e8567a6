#include "record/stall_watch.h"

#include <pthread.h>

#include <chrono>
#include <csignal>

namespace opscope {
namespace {

constexpr std::chrono::milliseconds kLookEvery{250};
constexpr int kLooksUntilStall = 4;

}  // namespace

void StallWatch::mark(const char* device, CollectiveId reached) {
  const std::lock_guard lock(mutex_);
  void* const handle = is_stopped_ || framework_.mark_stream == nullptr ? nullptr : framework_.mark_stream(device);
  if (handle == nullptr) return;
  markers_.push_back({handle, reached});
  if (thread_.joinable()) return;
  // The program's signals must go to its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    thread_ = std::jthread(std::bind_front(&StallWatch::watch, this));
  } catch (const std::system_error&) {
    is_stopped_ = true;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void StallWatch::set_paused(bool is_paused) {
  const std::lock_guard lock(mutex_);
  is_paused_ = is_paused;
}

void StallWatch::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  const std::jthread thread = std::move(thread_);
  lock.unlock();
}

void StallWatch::watch(const std::stop_token& token) {
  // A file that is cut short under its mapping is handled where that happens.
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);

  int looks_without_progress = 0;
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, token, kLookEvery, [] { return false; });
    is_last = token.stop_requested();
    if (is_paused_) continue;
    const bool was_stalled = looks_without_progress >= kLooksUntilStall;
    looks_without_progress = pass_markers() || markers_.empty() ? 0 : looks_without_progress + 1;
    const bool is_stalled = looks_without_progress >= kLooksUntilStall;
    const CollectiveId reached = is_stalled ? markers_.front().reached : 0;
    lock.unlock();
    if (is_stalled != was_stalled) report_(is_stalled, reached);
  }
}

// Returns whether there was any.
bool StallWatch::pass_markers() {
  const std::size_t before = markers_.size();
  while (!markers_.empty() && framework_.pass_marker(markers_.front().handle)) markers_.pop_front();
  return markers_.size() != before;
}

}  // namespace opscope
