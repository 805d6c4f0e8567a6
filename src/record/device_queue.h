#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "digest/digest.h"
#include "digest/rows.h"
#include "opscope/adapter.h"

namespace opscope {

// The digests that devices are still computing, and the work that must come after them. Not thread-safe.
//
// Actions cut them into rounds. Within a round, receivers run as their digests arrive, which for one stream is in
// order.
class DeviceQueue {
 public:
  using Clock = std::chrono::steady_clock;
  using Receiver = std::function<void(const Digest&)>;
  using RowReceiver = std::function<void(std::span<const RowSketch>)>;

  // Whether a receiver must wait for the actions before it, and so for every stream that is behind.
  enum class Turn : std::uint8_t { kAfterActions, kAnyTime };

  explicit DeviceQueue(const adapter::Framework& framework, Clock::duration patience = std::chrono::seconds(5))
      : devices_(framework.devices), patience_(patience) {}

  bool is_idle() const { return rounds_.empty(); }
  bool has_been_used() const { return !lanes_.empty(); }

  // Whether this thread's work for the device goes into a graph now, instead of being run.
  bool is_capturing(const char* device) const {
    return devices_.is_capturing != nullptr && devices_.is_capturing(device);
  }

  // Returns false if the device cannot digest it now. The receiver is not called if the device fails.
  bool start(const StridedTensor& tensor, const char* device, Receiver receiver, Turn turn = Turn::kAfterActions);

  bool can_sketch_rows() const { return devices_.start_row_sketches != nullptr; }

  // Launches at once, and keeps no turn. The receiver is not called if the device fails or cannot take work now.
  void start_rows(const StridedTensor& tensor, std::uint64_t rows, const char* device, RowReceiver receiver);

  // Tells this thread's current stream from the device's others; null if nothing can be launched there now.
  void* current_stream(const char* device) const {
    return devices_.current_lane == nullptr ? nullptr : devices_.current_lane(device);
  }

  // Due before the thread that started digests runs more of the program. Those since the last call may share a launch.
  void submit() {
    if (!collecting_.empty()) launch_collected();
  }

  // Runs the action after the receivers so far, which without a device is at once.
  template <class Action>
  void in_turn(const Action& action) {
    if (is_idle()) {
      action();
    } else {
      open_round().action = action;
    }
  }

  // Both take the results that have arrived, and neither waits. The first asks for all so far, and the second for
  // those that are no longer new.
  void flush();
  void poll();

  // Waits for all, unless the devices make no progress, as in a collective that hangs. What is left can still arrive.
  void drain();

  // Drains, gives up what is left, and runs the remaining actions. Returns a sentence for each device that lost any.
  std::vector<std::string> finish();

 private:
  struct Round {
    std::size_t awaited = 0;
    std::vector<std::function<void()>> early{};  // receivers whose digests came before the round's turn
    std::function<void()> action{};              // which ends it
  };
  struct Entry {
    std::uint64_t ticket;
    std::uint64_t count;  // of numbers, or of rows
    Receiver receiver;
    Round* round;
    Turn turn;
    RowReceiver row_receiver{};  // in place of the other
  };
  struct Lane {
    void* handle;
    const char* device;
    std::deque<Entry> entries{};
    std::vector<device::Job> jobs{};  // of the last entries, until they are launched
    std::optional<Clock::time_point> unsent_since{};
    bool is_held_by_capture = false;
    std::uint64_t lost = 0;
  };

  Lane* lane_for(const char* device);
  Lane* current_lane(const char* device);
  Round& open_round();
  void launch_collected();
  void send_and_take(Clock::duration least_age);
  void take_arrivals(Lane& lane);
  adapter::Arrival take_first(const Lane& lane, device::Sums& sums);
  void run_due_rounds();
  bool can_progress() const;

  const adapter::Devices& devices_;
  const Clock::duration patience_;
  std::deque<Lane> lanes_;
  std::vector<Lane*> collecting_;
  std::deque<Round> rounds_;
  std::vector<RowSketch> arrived_rows_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace opscope
