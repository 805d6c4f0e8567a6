// Streams that run late, each on a thread of its own, with events and graph capture after CUDA's rules.
#pragma once

#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace sim {

inline constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;
inline constexpr c10::DeviceIndex kDeviceCount = 2;

using Task = std::function<void()>;
using Graph = std::vector<Task>;

// A point in a stream's work.
struct Event {
  struct Worker* worker = nullptr;
  std::uint64_t position = 0;
  Graph* captured_in = nullptr;
};

// Of this thread.
c10::DeviceIndex& current_device();
c10::Stream& current_stream(c10::Device device);

// A task that throws fails the device, after which all of these throw too.
void launch(c10::Stream stream, Task task);
Event record_event(c10::Stream stream);
void wait_for_event(c10::Stream stream, const Event& event);

// Both are errors during any capture, as in its strictest mode. Only the second ends a hold.
bool has_happened(const Event& event);
void synchronize(const Event& event);
void synchronize_all();

// The stream's later work waits until it is released, or the host waits for that work.
void hold(c10::Stream stream);
bool release(c10::Stream stream);  // returns whether it was still held

void begin_capture(c10::Stream stream);
Graph* end_capture();                    // throws if something illegal was done during it
Graph* captured_by(c10::Stream stream);  // null unless it is capturing
bool is_anything_capturing();

}  // namespace sim
