#include "record/device_table.h"

#include "device/cuda.h"
#include "record/core_table.h"

namespace opscope {
namespace {

AllocatorEvent request_on_this_thread(const char* device, const void* address, std::size_t bytes) {
  AllocatorEvent event{address, bytes, device};
  const Attachment* const known = existing_attachment();
  event.is_from_worker = known == nullptr;
  if (!event.is_from_worker && known->thread.open_ops != 0) {
    event.open_op = &known->thread.ops[known->thread.open_ops - 1].record;
    event.origin = MemoryOrigin::of(*event.open_op);
  }
  return event;
}

void note_allocation(const void* address, std::size_t bytes) noexcept {
  // Filling a block this large may get the process killed before its op ends, so it is stored at once.
  constexpr std::size_t kLarge = 16 << 20;
  if (!is_recording()) return;
  const AllocatorEvent event = request_on_this_thread(nullptr, address, bytes);
  log_allocator_event(event);
  if (!event.is_from_worker && (address == nullptr || bytes >= kLarge)) {
    with_recorder([](Recorder& recorder, ThreadState& /*thread*/) { recorder.store_allocations(); });
  }
}

// It must not wait for the recorder, which allocates on devices under its own lock.
void note_device_block(const char* device, const void* address, std::size_t bytes) noexcept {
  if (is_recording()) log_allocator_event(request_on_this_thread(device, address, bytes));
}

}  // namespace

adapter::DeviceCore device_table() {
  return {
      .allocate = note_allocation,
      .release =
          [](const void* address) noexcept {
            if (is_recording()) log_allocator_event({address});
          },
      .note_device_block = note_device_block,
      .launch_cuda_digests = device::launch_cuda_digests,
      .cuda_is_capturing = device::cuda_is_capturing,
      .exchange_cuda_capture_mode = device::exchange_cuda_capture_mode,
  };
}

}  // namespace opscope
