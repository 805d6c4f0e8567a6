// The part of adapter.h's function tables that concerns memory and devices. A change raises its version too.
#pragma once

#include <cstddef>
#include <cstdint>

#include "opscope/device_digest.h"
#include "opscope/device_rows.h"

namespace opscope::adapter {

// Memory this small holds a single number. Following it would double the work and change no total.
inline constexpr std::size_t kLargestUntrackedBytes = 8;

// The memory behind a storage.
struct Extent {
  const void* address = nullptr;
  std::uint64_t bytes = 0;
};

// What libopscope offers.
struct DeviceCore {
  // The host's allocator has given out a block, or with a null address has refused to; and is about to take one back.
  void (*allocate)(const void* address, std::size_t bytes) noexcept;
  void (*release)(const void* address) noexcept;
  // The same of a device's allocator, with 0 bytes for taking back. It may hold its lock.
  void (*note_device_block)(const char* device, const void* address, std::size_t bytes) noexcept;
  // See src/device/cuda.h.
  bool (*launch_cuda_digests)(const device::Job* jobs, std::size_t count, int device, void* stream,
                              void* sums) noexcept;
  bool (*cuda_is_capturing)(void* stream) noexcept;
  int (*exchange_cuda_capture_mode)(int mode) noexcept;
};

enum class Arrival : std::uint8_t { kPending, kHeldByCapture, kReady, kLost };

// What an adapter offers.
struct Devices {
  // Of a watched storage; empty once that is freed. If this is null, memory is not followed.
  Extent (*measure_storage)(void* storage) noexcept;
  // Has the device's allocator call `note_device_block` from now on, or returns false if it cannot.
  bool (*follow_allocator)(const char* device) noexcept;

  // Digests on a device. None of these waits for it, and calls must not overlap. A lane stands for one stream for good,
  // and its digests have consecutive tickets.
  bool (*is_capturing)(const char* device) noexcept;   // its current stream, into a graph
  void* (*current_lane)(const char* device) noexcept;  // null if nothing can be launched there now
  std::uint64_t (*start_digests)(void* lane, const device::Job* jobs, std::size_t count) noexcept;  // the first ticket
  bool (*send_digests)(void* lane) noexcept;  // all so far, to the host; false if a capture must end first
  // In rising order. Tickets that are passed over are given up.
  Arrival (*take_digest)(void* lane, std::uint64_t ticket, device::Sums* sums) noexcept;

  // Row sketches take a ticket among the digests, and are sent with them. Both are null if the adapter makes none.
  std::uint64_t (*start_row_sketches)(void* lane, const device::RowJob* job) noexcept;
  Arrival (*take_row_sketches)(void* lane, std::uint64_t ticket, float* sums) noexcept;

  // Waits for the device's current stream. Only a replay does this.
  bool (*copy_to_host)(const char* device, const void* data, std::size_t bytes, void* host) noexcept;
};

}  // namespace opscope::adapter
