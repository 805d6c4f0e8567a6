#include "base/progress.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

namespace opscope {
namespace {

struct Line {
  std::mutex mutex;
  std::string activity;
  bool is_shown = false;
};

// Never destroyed, since its thread is not joined.
Line& line() {
  static auto* const instance = new Line;
  return *instance;
}

std::atomic<bool> is_running = false;

void keep_drawing() {
  constexpr int kTicksPerSecond = 4;
  for (int tick = 1; is_running; ++tick) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1000 / kTicksPerSecond));
    const std::lock_guard lock(line().mutex);
    if (!is_running || tick < kTicksPerSecond) continue;
    std::fprintf(stderr, "\ropscope: %.60s, %d s\033[K", line().activity.c_str(), tick / kTicksPerSecond);
    line().is_shown = true;
  }
}

void erase() {
  const std::lock_guard lock(line().mutex);
  if (std::exchange(line().is_shown, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace

void start_progress(std::string activity) {
  line().activity = std::move(activity);
  is_running = true;
  std::thread(keep_drawing).detach();
}

void note_progress(std::string activity) {
  if (!is_running) return;
  const std::lock_guard lock(line().mutex);
  line().activity = std::move(activity);
}

void erase_progress() noexcept {
  if (is_running) erase();
}

void stop_progress() noexcept {
  if (is_running.exchange(false)) erase();
}

}  // namespace opscope
