#include "record/device_queue.h"

#include <chrono>
#include <thread>

#include "device/job.h"

namespace opscope {

bool DeviceQueue::start(const StridedTensor& tensor, const char* device, Receiver receiver) {
  const auto job = device::job_for(tensor);
  if (!job || framework_.devices.start_digest == nullptr || !framework_.devices.start_digest(&*job, device))
    return false;
  entries_.push_back({static_cast<std::uint64_t>(job->run_count * job->run_length), std::move(receiver)});
  return has_been_used_ = true;
}

void DeviceQueue::flush() {
  if (is_idle()) return;
  framework_.devices.flush_digests();
  poll();
}

void DeviceQueue::poll() {
  while (!is_idle()) {
    device::Sums sums{};
    const auto arrival = entries_.front().count == 0 ? adapter::Arrival::kReady : framework_.devices.take_digest(&sums);
    if (arrival == adapter::Arrival::kPending) return;
    const Entry entry = std::move(entries_.front());
    entries_.pop_front();
    if (arrival == adapter::Arrival::kReady) entry.receiver(device::to_digest(sums, entry.count));
  }
}

void DeviceQueue::drain() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kPatience{5};
  flush();
  for (auto last_arrival = Clock::now(); !is_idle();) {
    const std::size_t before = entries_.size();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    poll();
    if (entries_.size() != before) last_arrival = Clock::now();
    // From then on each digest is lost at once.
    if (Clock::now() - last_arrival > kPatience) framework_.devices.drop_digests();
  }
}

}  // namespace opscope
