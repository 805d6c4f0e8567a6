#include "device_digests.h"

#include <algorithm>
#include <unordered_map>

#include "device_streams.h"
#include "digest_lane.h"

namespace opscope::torch_adapter {
namespace {

DigestDevice& digest_device(const adapter::Core& core, const char* name) {
  // Never destroyed, like its lanes, since the devices may be gone by then.
  static auto* const devices = new std::unordered_map<const char*, DigestDevice>;
  const auto known = devices->find(name);
  if (known != devices->end()) return known->second;
  return devices->emplace(name, DigestDevice{core, name, c10::Device(name)}).first->second;
}

// A stream that captures gets its lane too, by which other threads know of the capture.
DigestLane& lane_on(DigestDevice& device) {
  const c10::Stream stream = current_stream_on(device.place);
  const auto known = std::ranges::find(device.lanes, stream, &DigestLane::stream);
  return known != device.lanes.end() ? **known : *device.lanes.emplace_back(new DigestLane(device, stream));
}

}  // namespace

DigestLane* current_lane(const adapter::Core& core, const char* device) noexcept {
  DigestDevice* known = nullptr;
  DigestLane* lane = nullptr;
  try {
    known = &digest_device(core, device);
    if (known->has_failed) return nullptr;
    lane = &lane_on(*known);
    return stream_is_capturing(core, lane->stream()) ? nullptr : lane;
  } catch (const std::exception& error) {
    if (lane != nullptr) note_digest_error(*known, lane->stream(), error);
    return nullptr;
  }
}

bool is_capturing(const adapter::Core& core, const char* device) noexcept {
  try {
    if (*device == '\0') return false;
    DigestDevice& known = digest_device(core, device);
    return !known.has_failed && stream_is_capturing(core, lane_on(known).stream());
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace opscope::torch_adapter
