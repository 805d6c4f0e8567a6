// A stand-in for the CUDA driver and NVRTC, which runs the kernels' own source on the host.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "device/plan.h"

namespace opscope::testing {

struct MockLaunch {
  device::Kernel kernel;
  unsigned blocks;
  void* stream;
};

struct MockGpu {
  int multiprocessors = 2;                  // each of which runs two blocks at once
  std::string failing_function;             // returns an error
  std::vector<device::Kernel> miscompiled;  // these give wrong checksums
  bool counts_sectors = false;

  std::vector<std::string> architectures;  // of each compilation
  std::vector<MockLaunch> launches;
  std::vector<void*> awaited_streams;
  std::size_t allocations = 0;
  std::size_t sectors = 0;  // of 32 bytes, that the loads of whole warps have touched
  int contexts = 0;         // pushed and not popped
  int capture_mode = 0;
  std::vector<std::string> faults;  // what a real device would not have put up with
};

// Assigning {} starts afresh.
MockGpu& mock_gpu();

// A copy, `skew` bytes after a multiple of 256 and among bytes of all ones. Each load must hold a byte of some copy.
std::byte* copy_to_mock(std::span<const std::byte> bytes, std::size_t skew = 0);

// Runs the blocks one after the other, and a block's threads in turn from barrier to barrier.
void emulate(device::Kernel kernel, unsigned blocks, const void* parameter);

}  // namespace opscope::testing
