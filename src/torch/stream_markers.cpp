#include "stream_markers.h"

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace opscope::torch_adapter {
namespace {

struct Marker {
  c10::Device place;
  c10::Event event{place.type()};
};

// Events are used again and never destroyed, which a capture on any thread would forbid.
struct SpareMarkers {
  std::mutex mutex;
  std::unordered_map<c10::Device, std::vector<std::unique_ptr<Marker>>> by_device;
};

SpareMarkers& spare_markers() {
  static auto* const instance = new SpareMarkers;
  return *instance;
}

std::unique_ptr<Marker> take_marker(c10::Device place) {
  const std::lock_guard lock(spare_markers().mutex);
  auto& spare = spare_markers().by_device[place];
  if (spare.empty()) return std::make_unique<Marker>(place);
  std::unique_ptr<Marker> marker = std::move(spare.back());
  spare.pop_back();
  return marker;
}

}  // namespace

void* mark_stream(const char* device) noexcept {
  try {
    const c10::Device place(device);
    if (place.is_cpu()) return nullptr;
    std::unique_ptr<Marker> marker = take_marker(place);
    marker->event.record(c10::impl::VirtualGuardImpl(place.type()).getStream(place));
    return marker.release();
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool pass_marker(const adapter::Core& core, void* marker) noexcept {
  auto* const known = static_cast<Marker*>(marker);
  try {
    // This thread does nothing else, so it may stay out of the way of others' captures for good.
    constexpr int kRelaxed = 2;
    if (known->place.is_cuda()) core.devices.exchange_cuda_capture_mode(kRelaxed);
    // Without a current device, CUDA would make a context on the first.
    c10::impl::VirtualGuardImpl(known->place.type()).setDevice(known->place);
    if (!known->event.query()) return false;
    const std::lock_guard lock(spare_markers().mutex);
    spare_markers().by_device[known->place].emplace_back(known);
  } catch (const std::exception&) {
    return true;  // a device that has failed is not waiting
  }
  return true;
}

}  // namespace opscope::torch_adapter
