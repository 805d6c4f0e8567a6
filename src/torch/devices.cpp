#include "devices.h"

#include <ATen/ops/from_blob.h>

#include "allocator.h"
#include "device_allocators.h"
#include "device_digests.h"
#include "digest_lane.h"
#include "digest_way.h"
#include "hidden.h"

namespace opscope::torch_adapter {
namespace {

const adapter::Core* devices_core = nullptr;

DigestLane& as_lane(void* handle) { return *static_cast<DigestLane*>(handle); }

std::uint64_t start_row_sketches(void* lane, const device::RowJob* job) noexcept {
  return as_lane(lane).start_sketches(*job);
}

adapter::Arrival take_row_sketches(void* lane, std::uint64_t ticket, float* sums) noexcept {
  return as_lane(lane).take_sketches(ticket, sums);
}

bool copy_to_host(const char* device, const void* data, std::size_t bytes, void* host) noexcept {
  try {
    const Hidden hidden;
    const auto bytes_at = [&](const void* address, c10::Device place) {
      return at::for_blob(const_cast<void*>(address), {static_cast<std::int64_t>(bytes)})
          .options(at::device(place).dtype(at::kByte))
          .target_device(place)
          .make_tensor();
    };
    bytes_at(host, c10::kCPU).copy_(bytes_at(data, c10::Device(device)));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

adapter::Devices connect_devices(const adapter::Core& core) {
  devices_core = &core;
  read_digest_way();
  const bool has_rows = digest_way() != DigestWay::kNorms;
  return {
      .measure_storage = measure_storage,
      .follow_allocator = [](const char* device) noexcept { return follow_allocator(*devices_core, device); },
      .is_capturing = [](const char* device) noexcept { return is_capturing(*devices_core, device); },
      .current_lane = [](const char* device) noexcept -> void* { return current_lane(*devices_core, device); },
      .start_digests = [](void* lane, const device::Job* jobs,
                          std::size_t count) noexcept { return as_lane(lane).start({jobs, count}); },
      .send_digests = [](void* lane) noexcept { return as_lane(lane).send(); },
      .take_digest = [](void* lane, std::uint64_t ticket,
                        device::Sums* sums) noexcept { return as_lane(lane).take(ticket, *sums); },
      .start_row_sketches = has_rows ? start_row_sketches : nullptr,
      .take_row_sketches = has_rows ? take_row_sketches : nullptr,
      .copy_to_host = copy_to_host,
  };
}

void observe_devices(bool on) {
  observe_allocator(*devices_core, on);
  observe_device_allocators(on);
}

}  // namespace opscope::torch_adapter
