#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "opscope/adapter.h"
#include "trace/records.h"

namespace opscope {

// NCCL returns once a call is queued, so the calls that a rank has made do not say where it hangs. This puts markers
// into the stream around them, and has a thread of its own tell when the device does not get past one.
class StallWatch {
 public:
  // Is called on that thread when a stall has begun, with the last call that the device has reached, and when it ends.
  using Reporter = std::function<void(bool is_stalled, CollectiveId reached)>;

  StallWatch(const adapter::Framework& framework, Reporter report)
      : framework_(framework), report_(std::move(report)) {}

  // In the current stream. Until it has passed, the device has not come further than the call `reached`.
  void mark(const char* device, CollectiveId reached);

  // While a graph is captured, some devices must not be asked about events.
  void set_paused(bool is_paused);

  // Waits for the thread, so no lock that the reporter takes may be held.
  void stop();

 private:
  struct Marker {
    void* handle;
    CollectiveId reached;
  };

  void watch(const std::stop_token& token);
  bool pass_markers();

  const adapter::Framework& framework_;
  const Reporter report_;
  std::mutex mutex_;  // guards the next three
  std::deque<Marker> markers_;
  bool is_paused_ = false;
  bool is_stopped_ = false;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace opscope
