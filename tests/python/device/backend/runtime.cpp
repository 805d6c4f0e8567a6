// What torch asks of a backend, and the functions that simulated.py calls.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>
#include <stdexcept>
#include <utility>

#include "kernels.h"
#include "memory.h"
#include "streams.h"

namespace sim {
namespace {

Event event_in(void* handle) { return handle == nullptr ? Event{} : *static_cast<Event*>(handle); }

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDeviceCount; }
  c10::Device getDevice() const override { return {kType, current_device()}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device() = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::Stream getStream(c10::Device device) const override { return current_stream(device); }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, current_stream(device).device());
  }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<c10::StreamId> last = 0;
    return c10::Stream(c10::Stream::UNSAFE, current_stream(device).device(), ++last);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return std::exchange(current_stream(stream.device()), stream);
  }
  bool queryStream(const c10::Stream& stream) const override { return has_happened(record_event(stream)); }
  void synchronizeStream(const c10::Stream& stream) const override { synchronize(record_event(stream)); }
  void synchronizeDevice(c10::DeviceIndex /*device*/) const override { synchronize_all(); }
  // NOLINTNEXTLINE(modernize-use-override,readability-identifier-naming): older torch has no such function
  bool isStreamCapturing(const c10::Stream& stream) const { return captured_by(stream) != nullptr; }
  void recordDataPtrOnStream(const c10::DataPtr& block, const c10::Stream& stream) const override {
    note_use(block.get(), stream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new Event;
    *static_cast<Event*>(*event) = record_event(stream);
  }
  void block(void* event, const c10::Stream& stream) const override { wait_for_event(stream, event_in(event)); }
  bool queryEvent(void* event) const override { return has_happened(event_in(event)); }
  void synchronizeEvent(void* event) const override { synchronize(event_in(event)); }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  // NOLINTNEXTLINE(modernize-use-override,readability-identifier-naming): as above
  void waitStream(const c10::Stream& stream, const c10::Stream& other) const {
    wait_for_event(stream, record_event(other));
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return kDeviceCount; }
  c10::DeviceIndex getCurrentDevice() const override { return current_device(); }
  bool isPinnedPtr(const void* address) const override { return is_pinned(address); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

}  // namespace

// Those that concern a stream take the current one.
extern "C" {

void sim_register() {
  const c10::impl::DeviceGuardImplRegistrar registered(kType, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::SetAllocator(kType, device_allocator());
  register_kernels();
  register_autocast();
}

int sim_current_device() { return current_device(); }
void sim_hold() { hold(current_stream(kType)); }
bool sim_release() { return release(current_stream(kType)); }
std::size_t sim_allocated_bytes(int device) { return allocated_bytes(static_cast<c10::DeviceIndex>(device)); }
void sim_fail() {
  launch(current_stream(kType), [] { throw std::runtime_error("device-side assert triggered"); });
}

void sim_begin_capture() { begin_capture(current_stream(kType)); }

// Null if the capture has failed.
const Graph* sim_end_capture() {
  try {
    return end_capture();
  } catch (const c10::Error&) {
    return nullptr;
  }
}

void sim_replay(const Graph* graph) {
  for (const Task& task : *graph) launch(current_stream(kType), task);
}
}

}  // namespace sim
