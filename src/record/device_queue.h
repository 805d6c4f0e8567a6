#pragma once

#include <deque>
#include <functional>

#include "digest/digest.h"
#include "opscope/adapter.h"

namespace opscope {

// The digests that devices are still computing, and the work that must come after them. Not thread-safe.
class DeviceQueue {
 public:
  using Receiver = std::function<void(const Digest&)>;

  explicit DeviceQueue(const adapter::Framework& framework) : framework_(framework) {}

  bool is_idle() const { return entries_.empty(); }
  bool has_been_used() const { return has_been_used_; }

  // Returns false if the device cannot digest it now. The receiver is not called if the device fails.
  bool start(const StridedTensor& tensor, const char* device, Receiver receiver);

  // Due before the thread that started digests runs more of the program. Those since the last call may share a launch.
  void submit() {}

  // Runs the action after the receivers so far, which without a device is at once.
  template <class Action>
  void in_turn(const Action& action) {
    if (is_idle()) {
      action();
    } else {
      entries_.push_back({0, [action](const Digest& /*none*/) { action(); }});
    }
  }

  // Asks for all results so far, and takes those that have arrived. Neither waits.
  void flush();
  void poll();

  // Waits for all, but gives them up if the device makes no progress, as in a collective that hangs.
  void drain();

 private:
  struct Entry {
    std::uint64_t count;  // of numbers; 0 for an action
    Receiver receiver;
  };

  const adapter::Framework& framework_;
  std::deque<Entry> entries_;
  bool has_been_used_ = false;
};

}  // namespace opscope
