#include "streams.h"

#include <ATen/record_function.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>

namespace sim {

using Clock = std::chrono::steady_clock;

struct Worker {
  struct Entry {
    Task task;
    Clock::time_point due;
  };

  std::deque<Entry> queue;
  std::uint64_t launched = 0;
  std::uint64_t done = 0;
  std::optional<std::uint64_t> held_from;
  Graph* capture = nullptr;
  std::vector<std::pair<std::uint64_t, Event>> waits;  // for other streams, each with its own position
  std::condition_variable woken;
};

namespace {

// Unless somebody waits for it, work starts this long after its launch. So a missing wait reads old bytes.
constexpr std::chrono::milliseconds kLag{20};

struct Streams {
  std::mutex mutex;
  std::condition_variable progressed;
  std::unordered_map<c10::Stream, Worker> workers;
  int waiting_hosts = 0;
  std::string failure;
  Graph* capture = nullptr;
  bool capture_is_spoiled = false;
};

// Never destroyed, since its threads are never joined.
Streams& streams() {
  static auto* const instance = new Streams;
  return *instance;
}

void run_next(Worker& worker, std::unique_lock<std::mutex>& lock) {
  Task task = std::move(worker.queue.front().task);
  worker.queue.pop_front();
  if (!streams().failure.empty()) return;
  lock.unlock();
  try {
    std::exchange(task, nullptr)();
    lock.lock();
  } catch (const std::exception& error) {
    lock.lock();
    streams().failure = error.what();
  }
}

[[noreturn]] void work(Worker& worker) {
  const at::DisableRecordFunctionGuard unobserved;
  std::unique_lock lock(streams().mutex);
  while (true) {
    if (worker.queue.empty() || worker.held_from == worker.done) {
      streams().progressed.notify_all();
      worker.woken.wait(lock);
    } else if (streams().waiting_hosts == 0 && Clock::now() < worker.queue.front().due) {
      streams().progressed.notify_all();
      // Oversleeping lets it run many tasks for each time that it wakes.
      worker.woken.wait_for(lock, kLag);
    } else {
      run_next(worker, lock);
      ++worker.done;
    }
  }
}

Worker& worker_of(c10::Stream stream) {
  const auto [entry, is_new] = streams().workers.try_emplace(stream);
  if (is_new) std::thread(work, std::ref(entry->second)).detach();
  return entry->second;
}

void check_health() { TORCH_CHECK(streams().failure.empty(), "sim error: ", streams().failure); }

void refuse_during_capture(const Event& event) {
  streams().capture_is_spoiled |= streams().capture != nullptr;
  TORCH_CHECK(streams().capture == nullptr, "sim error: operation not permitted while a stream is capturing");
  TORCH_CHECK(event.captured_in == nullptr, "sim error: operation not permitted on an event recorded in a capture");
}

bool is_reached(const Event& event) { return event.worker == nullptr || event.worker->done >= event.position; }

// Otherwise a test that fails by waiting would hang.
void end_holds_before(const Event& event) {
  if (is_reached(event)) return;
  Worker& worker = *event.worker;
  if (worker.held_from < event.position) worker.held_from.reset();
  for (const auto& [position, awaited] : worker.waits) {
    if (position < event.position) end_holds_before(awaited);
  }
}

}  // namespace

c10::DeviceIndex& current_device() {
  thread_local c10::DeviceIndex index = 0;
  return index;
}

c10::Stream& current_stream(c10::Device device) {
  thread_local std::array<c10::Stream, kDeviceCount> current{c10::Stream(c10::Stream::DEFAULT, {kType, 0}),
                                                             c10::Stream(c10::Stream::DEFAULT, {kType, 1})};
  return current.at(device.has_index() ? device.index() : current_device());
}

void launch(c10::Stream stream, Task task) {
  const std::lock_guard lock(streams().mutex);
  check_health();
  Worker& worker = worker_of(stream);
  if (worker.capture != nullptr) {
    worker.capture->push_back(std::move(task));
    return;
  }
  if (worker.queue.empty()) worker.woken.notify_one();
  worker.queue.push_back({std::move(task), Clock::now() + kLag});
  ++worker.launched;
}

Event record_event(c10::Stream stream) {
  const std::lock_guard lock(streams().mutex);
  Worker& worker = worker_of(stream);
  return {&worker, worker.launched, worker.capture};
}

void wait_for_event(c10::Stream stream, const Event& event) {
  {
    const std::lock_guard lock(streams().mutex);
    Worker& worker = worker_of(stream);
    // The stream joins the capture. A graph's tasks run in the order of their launch.
    if (event.captured_in != nullptr && event.captured_in == streams().capture) worker.capture = event.captured_in;
    if (event.captured_in != nullptr || event.worker == &worker || is_reached(event)) return;
    std::erase_if(worker.waits, [](const auto& wait) { return is_reached(wait.second); });
    worker.waits.emplace_back(worker.launched, event);
  }
  launch(stream, [event] {
    std::unique_lock lock(streams().mutex);
    streams().progressed.notify_all();
    while (!is_reached(event)) streams().progressed.wait_for(lock, kLag);
  });
}

bool has_happened(const Event& event) {
  const std::lock_guard lock(streams().mutex);
  check_health();
  refuse_during_capture(event);
  return is_reached(event);
}

void synchronize(const Event& event) {
  std::unique_lock lock(streams().mutex);
  refuse_during_capture(event);
  ++streams().waiting_hosts;
  for (auto& [stream, worker] : streams().workers) worker.woken.notify_one();
  end_holds_before(event);
  streams().progressed.wait(lock, [&] { return is_reached(event); });
  --streams().waiting_hosts;
  check_health();
}

void synchronize_all() {
  std::vector<Event> ends;
  {
    const std::lock_guard lock(streams().mutex);
    for (auto& [stream, worker] : streams().workers) ends.push_back({&worker, worker.launched});
  }
  for (const Event& end : ends) synchronize(end);
}

void hold(c10::Stream stream) {
  const std::lock_guard lock(streams().mutex);
  Worker& worker = worker_of(stream);
  worker.held_from = worker.launched;
}

bool release(c10::Stream stream) {
  const std::lock_guard lock(streams().mutex);
  Worker& worker = worker_of(stream);
  worker.woken.notify_one();
  return std::exchange(worker.held_from, std::nullopt).has_value();
}

void begin_capture(c10::Stream stream) {
  const std::lock_guard lock(streams().mutex);
  // Never freed, so that its address names it for good.
  worker_of(stream).capture = streams().capture = new Graph;
}

Graph* end_capture() {
  const std::lock_guard lock(streams().mutex);
  for (auto& [stream, worker] : streams().workers) worker.capture = nullptr;
  Graph* const graph = std::exchange(streams().capture, nullptr);
  TORCH_CHECK(!std::exchange(streams().capture_is_spoiled, false), "sim error: the capture failed by an earlier error");
  return graph;
}

Graph* captured_by(c10::Stream stream) {
  const std::lock_guard lock(streams().mutex);
  return worker_of(stream).capture;
}

bool is_anything_capturing() {
  const std::lock_guard lock(streams().mutex);
  return streams().capture != nullptr;
}

}  // namespace sim
