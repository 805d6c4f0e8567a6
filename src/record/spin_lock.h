#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace opscope {

// A lock that is taken for every op and seldom contended. Releasing it is a plain store, whereas std::mutex would wait
// there for the op's records to reach the cache.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  void wait() const {
    constexpr int kYieldsBeforeSleeping = 64;
    for (int tries = 0; is_held_.load(std::memory_order_relaxed); ++tries) {
      if (tries < kYieldsBeforeSleeping) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    }
  }

  std::atomic<bool> is_held_ = false;
};

}  // namespace opscope
