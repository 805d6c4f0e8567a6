#include "devices.h"

#include "allocator.h"
#include "device_digests.h"
#include "digest_way.h"

namespace opscope::torch_adapter {
namespace {

const adapter::Core* devices_core = nullptr;

}  // namespace

adapter::Devices connect_devices(const adapter::Core& core) {
  devices_core = &core;
  read_digest_way();
  return {
      .measure_storage = measure_storage,
      .start_digest = [](const device::Job* job,
                         const char* device) noexcept { return start_digest(*devices_core, *job, device); },
      .flush_digests = []() noexcept { flush_digests(*devices_core); },
      .take_digest = [](device::Sums* sums) noexcept { return take_digest(*devices_core, *sums); },
      .drop_digests = drop_digests,
  };
}

void observe_devices(bool on) { observe_allocator(*devices_core, on); }

}  // namespace opscope::torch_adapter
