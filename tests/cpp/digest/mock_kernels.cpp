#include <ucontext.h>

#include <array>
#include <cfenv>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "cuda_on_host.h"
#include "mock_gpu.h"

// clang-format off: the order matters
#include "device/block.cuh"
#include "device/general.cuh"
#include "device/pieces.cuh"
#include "device/batches.cuh"
#include "device/walks.cuh"
#include "device/kernel.cuh"
// clang-format on

namespace opscope::testing {
namespace {

using device::Encoding;
using device::Walk;
using Entry = void (*)(const void* parameter);

template <Walk kWalk, Encoding kEncoding>
void enter(const void* parameter) {
  device::digest_tasks<kWalk, kEncoding>(*static_cast<const device::Launch<device::TaskOf<kWalk>>*>(parameter));
}

template <Walk kWalk>
Entry entry_for(Encoding encoding) {
  switch (encoding) {
    case Encoding::kFloat32: return enter<kWalk, Encoding::kFloat32>;
    case Encoding::kFloat16: return enter<kWalk, Encoding::kFloat16>;
    case Encoding::kBFloat16: return enter<kWalk, Encoding::kBFloat16>;
    case Encoding::kFloat8E4M3: return enter<kWalk, Encoding::kFloat8E4M3>;
    default: return enter<kWalk, Encoding::kFloat8E5M2>;
  }
}

Entry entry_of(device::Kernel kernel) {
  switch (kernel.walk) {
    case Walk::kDense: return entry_for<Walk::kDense>(kernel.encoding);
    case Walk::kSkewed: return entry_for<Walk::kSkewed>(kernel.encoding);
    case Walk::kRows: return entry_for<Walk::kRows>(kernel.encoding);
    case Walk::kTransposed: return entry_for<Walk::kTransposed>(kernel.encoding);
    default: return enter<Walk::kGeneral, Encoding{}>;
  }
}

// A thread runs as far as it can before the next one moves, so a missing barrier gives a wrong result.
struct Fiber {
  ucontext_t context{};
  std::vector<char> stack;
  bool has_ended = false;
  unsigned loads = 0;
};

struct Block {
  std::array<Fiber, device::kThreads> fibers;
  ucontext_t scheduler{};
  Entry entry = nullptr;
  const void* parameter = nullptr;
  std::set<std::tuple<unsigned, unsigned, std::uintptr_t>> sectors;  // with the warp and the number of its load
} block;

struct Copy {
  std::vector<std::byte> storage;
  std::uintptr_t begin;
};
std::map<std::uintptr_t, Copy> copies_by_end;

void run_fiber() {
  std::fesetenv(FE_DFL_ENV);  // a device does not share the calling thread's
  block.entry(block.parameter);
  block.fibers[device::threadIdx.x].has_ended = true;
}

void start_fiber(Fiber& fiber) {
  fiber.stack.resize(1 << 16);
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &block.scheduler;
  makecontext(&fiber.context, run_fiber, 0);
  fiber.has_ended = false;
  fiber.loads = 0;
}

void resume_fiber(unsigned thread) {
  device::threadIdx.x = thread;
  swapcontext(&block.scheduler, &block.fibers[thread].context);
}

void run_block(bool is_backwards) {
  std::ranges::for_each(block.fibers, start_fiber);
  std::ptrdiff_t ended = 0;
  while (ended == 0) {
    for (unsigned turn = 0; turn < device::kThreads; ++turn) {
      resume_fiber(is_backwards ? device::kThreads - 1 - turn : turn);
    }
    ended = std::ranges::count_if(block.fibers, &Fiber::has_ended);
  }
  if (ended != device::kThreads) mock_gpu().faults.emplace_back("only some threads came to a barrier");
  mock_gpu().sectors += std::exchange(block.sectors, {}).size();
}

}  // namespace

std::byte* copy_to_mock(std::span<const std::byte> bytes, std::size_t skew) {
  constexpr std::size_t kAlignment = 256;
  std::vector storage(bytes.size() + skew + 2 * kAlignment, std::byte{0xFF});
  std::byte* const copy = &storage[kAlignment - reinterpret_cast<std::uintptr_t>(storage.data()) % kAlignment + skew];
  std::ranges::copy(bytes, copy);
  const auto begin = reinterpret_cast<std::uintptr_t>(copy);
  copies_by_end.emplace(begin + bytes.size(), Copy{std::move(storage), begin});
  return copy;
}

void emulate(device::Kernel kernel, unsigned blocks, const void* parameter) {
  block.entry = entry_of(kernel);
  block.parameter = parameter;
  for (device::blockIdx.x = 0; device::blockIdx.x < blocks; ++device::blockIdx.x)
    run_block(device::blockIdx.x % 2 != 0);
}

}  // namespace opscope::testing

namespace opscope::device {

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own name
void __syncthreads() { swapcontext(&testing::block.fibers[threadIdx.x].context, &testing::block.scheduler); }

void note_load(const void* address, std::size_t bytes) {
  using testing::block;
  testing::MockGpu& gpu = testing::mock_gpu();
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  const auto copy = testing::copies_by_end.upper_bound(begin);
  if (copy == testing::copies_by_end.end() || begin + bytes <= copy->second.begin) {
    gpu.faults.emplace_back("a load outside every tensor");
  }
  if (begin % bytes != 0) gpu.faults.emplace_back("a misaligned load");
  if (gpu.counts_sectors) block.sectors.emplace(threadIdx.x / 32, block.fibers[threadIdx.x].loads++, begin / 32);
}

}  // namespace opscope::device
