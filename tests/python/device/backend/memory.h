// The device's memory and the host's pinned memory, each with a caching allocator after CUDA's.
//
// A device address faults on the host. Behind it lie two copies. Streams work on the actual one. Each op also runs at
// once on the preview, which tells the shapes of its results.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

namespace sim {

enum class Copy { kActual, kPreview };
void* host_address(const void* device_address, Copy copy);

c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();
bool is_pinned(const void* address);

// Once freed, the block is not used again until the stream has got that far. Other addresses are passed over.
void note_use(const void* block, c10::Stream stream);

std::size_t allocated_bytes(c10::DeviceIndex device);

}  // namespace sim
