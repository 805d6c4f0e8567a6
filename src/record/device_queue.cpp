#include "record/device_queue.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "device/job.h"

namespace opscope {

bool DeviceQueue::start(const StridedTensor& tensor, const char* device, Receiver receiver, Turn turn) {
  const auto job = device::job_for(tensor);
  if (!job) return false;
  Lane* const lane = lane_for(device);
  if (lane == nullptr) return false;
  Round& round = open_round();
  ++round.awaited;
  lane->jobs.push_back(*job);
  const auto count = static_cast<std::uint64_t>(job->run_count * job->run_length);
  lane->entries.push_back({0, count, std::move(receiver), &round, turn});
  return true;
}

void DeviceQueue::start_rows(const StridedTensor& tensor, std::uint64_t rows, const char* device,
                             RowReceiver receiver) {
  // A lane's entries are in the order of their tickets.
  submit();
  Lane* const lane = current_lane(device);
  if (lane == nullptr) return;
  const device::RowJob job{tensor.data,
                           tensor.dtype,
                           tensor.shape.data(),
                           tensor.strides.data(),
                           static_cast<std::uint32_t>(tensor.shape.size()),
                           static_cast<std::int64_t>(rows)};
  Round& round = open_round();
  ++round.awaited;
  const std::uint64_t ticket = devices_.start_row_sketches(lane->handle, &job);
  lane->entries.push_back({ticket, rows, {}, &round, Turn::kAnyTime, std::move(receiver)});
  if (!lane->unsent_since) lane->unsent_since = Clock::now();
}

void DeviceQueue::flush() { send_and_take(Clock::duration::zero()); }

// Without this, a program that has no steps would get its digests only by the hundreds.
void DeviceQueue::poll() { send_and_take(std::chrono::milliseconds(100)); }

void DeviceQueue::drain() {
  flush();
  for (auto last_arrival = Clock::now(); can_progress() && Clock::now() - last_arrival < patience_;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    const std::uint64_t before = arrivals_;
    flush();
    if (arrivals_ != before) last_arrival = Clock::now();
  }
}

std::vector<std::string> DeviceQueue::finish() {
  drain();
  std::map<std::pair<std::string_view, std::string_view>, std::uint64_t> losses;
  for (Lane& lane : lanes_) {
    if (lane.lost != 0) losses[{lane.device, "could not compute some digests"}] += std::exchange(lane.lost, 0);
    for (const Entry& entry : std::exchange(lane.entries, {})) {
      if (entry.receiver) ++losses[{lane.device, "did not answer before the recording ended"}];
      --entry.round->awaited;
    }
  }
  run_due_rounds();
  std::vector<std::string> sentences;
  sentences.reserve(losses.size());
  for (const auto& [loss, count] : losses) {
    sentences.push_back(fmt::format("{} {}, so the statistics of {} tensor{} are missing", loss.first, loss.second,
                                    count, count == 1 ? "" : "s"));
  }
  return sentences;
}

// A thread's current streams stay the same until it submits.
DeviceQueue::Lane* DeviceQueue::lane_for(const char* device) {
  if (const auto open = std::ranges::find(collecting_, device, &Lane::device); open != collecting_.end()) return *open;
  Lane* const lane = current_lane(device);
  return lane == nullptr ? nullptr : collecting_.emplace_back(lane);
}

DeviceQueue::Lane* DeviceQueue::current_lane(const char* device) {
  void* const handle = current_stream(device);
  if (handle == nullptr) return nullptr;
  const auto known = std::ranges::find(lanes_, handle, &Lane::handle);
  return known != lanes_.end() ? &*known : &lanes_.emplace_back(Lane{handle, device});
}

DeviceQueue::Round& DeviceQueue::open_round() {
  return rounds_.empty() || rounds_.back().action ? rounds_.emplace_back() : rounds_.back();
}

void DeviceQueue::launch_collected() {
  for (Lane* lane : collecting_) {
    std::uint64_t ticket = devices_.start_digests(lane->handle, lane->jobs.data(), lane->jobs.size());
    for (auto entry = lane->entries.end() - std::ssize(lane->jobs); entry != lane->entries.end(); ++entry)
      entry->ticket = ticket++;
    lane->jobs.clear();
    if (!lane->unsent_since) lane->unsent_since = Clock::now();
  }
  collecting_.clear();
}

void DeviceQueue::send_and_take(Clock::duration least_age) {
  if (is_idle()) return;
  submit();
  const Clock::time_point now = Clock::now();
  for (Lane& lane : lanes_) {
    const bool is_due = lane.unsent_since && now - *lane.unsent_since >= least_age;
    lane.is_held_by_capture = is_due && !devices_.send_digests(lane.handle);
    if (is_due && !lane.is_held_by_capture) lane.unsent_since.reset();
    take_arrivals(lane);
  }
  run_due_rounds();
}

void DeviceQueue::take_arrivals(Lane& lane) {
  using adapter::Arrival;
  while (!lane.entries.empty()) {
    device::Sums sums{};
    const Arrival arrival = take_first(lane, sums);
    lane.is_held_by_capture |= arrival == Arrival::kHeldByCapture;
    if (arrival == Arrival::kPending || arrival == Arrival::kHeldByCapture) return;
    run_due_rounds();
    Entry entry = std::move(lane.entries.front());
    lane.entries.pop_front();
    ++arrivals_;
    --entry.round->awaited;
    if (entry.row_receiver) {
      if (arrival == Arrival::kReady) entry.row_receiver(arrived_rows_);
    } else if (arrival == Arrival::kLost) {
      ++lane.lost;
    } else if (entry.turn == Turn::kAnyTime || entry.round == &rounds_.front()) {
      entry.receiver(device::to_digest(sums, entry.count));
    } else {
      entry.round->early.emplace_back(std::bind_front(std::move(entry.receiver), device::to_digest(sums, entry.count)));
    }
  }
}

adapter::Arrival DeviceQueue::take_first(const Lane& lane, device::Sums& sums) {
  const Entry& entry = lane.entries.front();
  if (!entry.row_receiver) return devices_.take_digest(lane.handle, entry.ticket, &sums);
  arrived_rows_.resize(entry.count);
  return devices_.take_row_sketches(lane.handle, entry.ticket, reinterpret_cast<float*>(arrived_rows_.data()));
}

void DeviceQueue::run_due_rounds() {
  while (!rounds_.empty()) {
    for (const auto& receiver : std::exchange(rounds_.front().early, {})) receiver();
    if (rounds_.front().awaited != 0) return;
    const std::function<void()> action = std::move(rounds_.front().action);
    rounds_.pop_front();
    if (action) action();
  }
}

// A capture may be this thread's own, and then does not end while it waits.
bool DeviceQueue::can_progress() const {
  return std::ranges::any_of(lanes_,
                             [](const Lane& lane) { return !lane.entries.empty() && !lane.is_held_by_capture; });
}

}  // namespace opscope
