#include "memory.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <sys/mman.h>
#include <torch/csrc/api/include/torch/version.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_set>

#include "streams.h"

namespace sim {
namespace {

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 11
using c10::CachingDeviceAllocator::TraceEntry;
#define SIM_HAS_ALLOCATOR_EVENTS
#else
struct TraceEntry {
  enum Action { ALLOC, FREE_REQUESTED, OOM };
  TraceEntry(Action, c10::DeviceIndex, std::size_t, std::size_t, void*, std::pair<int, int>, int) {}
};
#endif

constexpr std::size_t kArenaBytes = std::size_t{1} << 30;
constexpr std::size_t kAlignment = 512;
// In this order, one after the other.
enum Arena : std::size_t { kDeviceArena, kActualArena, kPreviewArena, kPinnedArena, kArenaCount };

char* start_of(Arena arena) {
  static char* const first = [] {
    void* const mapped = ::mmap(nullptr, kArenaCount * kArenaBytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    TORCH_CHECK(mapped != MAP_FAILED && ::mprotect(mapped, kArenaBytes, PROT_NONE) == 0, "no room for sim's memory");
    return static_cast<char*>(mapped);
  }();
  return first + arena * kArenaBytes;
}

// A freed block serves only requests with the same device, stream, graph and rounded size. Pinned ones have only a
// size.
using Pool = std::tuple<c10::DeviceIndex, c10::StreamId, const Graph*, std::size_t>;
constexpr c10::DeviceIndex kHost = -1;

struct Block {
  Pool pool;
  std::size_t requested = 0;
  std::unordered_set<c10::Stream> users{};
  std::vector<Event> last_uses{};
};

struct Memory {
  std::mutex mutex;
  std::map<const void*, Block> blocks;
  std::map<Pool, std::vector<void*>> spare;
  std::vector<void*> still_in_use;
  std::array<std::size_t, kArenaCount> used{};
  std::array<std::size_t, kDeviceCount> allocated{};
  std::vector<std::function<void(const TraceEntry&)>> trackers;
};

Memory& memory() {
  static auto* const instance = new Memory;
  return *instance;
}

// As CUDA's allocator does, it calls them under its lock.
void report(TraceEntry::Action action, c10::DeviceIndex device, const void* address, std::size_t bytes) {
  if (device != 0) return;
  const TraceEntry entry(action, device, reinterpret_cast<std::size_t>(address), bytes, nullptr, {0, 0}, 0);
  for (const auto& tracker : memory().trackers) tracker(entry);
}

void reclaim(bool pinned) {
  std::erase_if(memory().still_in_use, [&](void* address) {
    Block& block = memory().blocks.at(address);
    if (is_pinned(address) != pinned || !std::ranges::all_of(block.last_uses, has_happened)) return false;
    block.last_uses.clear();
    memory().spare[block.pool].push_back(address);
    return true;
  });
}

void* take_block(Arena arena, const Pool& pool, std::size_t requested) {
  std::vector<void*>& spare = memory().spare[pool];
  if (spare.empty()) {
    const std::size_t bytes = std::get<std::size_t>(pool);
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= kArenaBytes - memory().used[arena], "sim has no more addresses");
    char* const fresh = start_of(arena) + std::exchange(memory().used[arena], memory().used[arena] + bytes);
    // What nothing has written reads as NaN.
    std::memset(arena == kPinnedArena ? fresh : host_address(fresh, Copy::kActual), 0xFF, bytes);
    spare.push_back(fresh);
  }
  void* const address = spare.back();
  spare.pop_back();
  memory().blocks[address] = {pool, requested};
  return address;
}

void free_block(void* address) {
  const std::lock_guard lock(memory().mutex);
  Block& block = memory().blocks.at(address);
  const c10::DeviceIndex device = std::get<0>(block.pool);
  if (device != kHost) {
    memory().allocated.at(device) -= block.requested;
    report(TraceEntry::FREE_REQUESTED, device, address, block.requested);
  }
  for (const c10::Stream stream : block.users) {
    Event& event = block.last_uses.emplace_back(record_event(stream));
    // Only the allocator of pinned memory overlooks that a stream is capturing.
    if (device != kHost) event.captured_in = nullptr;
  }
  (block.users.empty() ? memory().spare[block.pool] : memory().still_in_use).push_back(address);
}

std::size_t rounded(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    const c10::Device device(kType, current_device());
    if (bytes == 0) return {nullptr, device};
    const c10::Stream stream = current_stream(device);
    const std::lock_guard lock(memory().mutex);
    if (!is_anything_capturing()) reclaim(false);
    std::size_t& allocated = memory().allocated.at(device.index());
    if (allocated + bytes > kArenaBytes) {
      report(TraceEntry::OOM, device.index(), &allocated, rounded(bytes));
      TORCH_CHECK_WITH(OutOfMemoryError, false, "sim out of memory. Tried to allocate ", bytes, " bytes");
    }
    void* const address =
        take_block(kDeviceArena, {device.index(), stream.id(), captured_by(stream), rounded(bytes)}, bytes);
    allocated += bytes;
    report(TraceEntry::ALLOC, device.index(), address, bytes);
    return {address, address, free_block, device};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(host_address(to, Copy::kPreview), host_address(from, Copy::kPreview), bytes);
    launch(current_stream(kType),
           [=] { std::memcpy(host_address(to, Copy::kActual), host_address(from, Copy::kActual), bytes); });
  }
};

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes == 0) return {nullptr, c10::kCPU};
    const std::lock_guard lock(memory().mutex);
    reclaim(true);
    void* const address = take_block(kPinnedArena, {kHost, 0, nullptr, rounded(bytes)}, bytes);
    return {address, address, free_block, c10::kCPU};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }
};

}  // namespace

void* host_address(const void* device_address, Copy copy) {
  if (device_address == nullptr) return nullptr;
  const auto offset = static_cast<const char*>(device_address) - start_of(kDeviceArena);
  TORCH_CHECK(offset >= 0 && static_cast<std::size_t>(offset) < kArenaBytes, "sim error: illegal address");
  return start_of(copy == Copy::kActual ? kActualArena : kPreviewArena) + offset;
}

c10::Allocator* device_allocator() {
  static auto* const instance = new DeviceAllocator;
  return instance;
}

c10::Allocator* pinned_allocator() {
  static auto* const instance = new PinnedAllocator;
  return instance;
}

bool is_pinned(const void* address) { return address >= start_of(kPinnedArena) && address < start_of(kArenaCount); }

void note_use(const void* block, c10::Stream stream) {
  const std::lock_guard lock(memory().mutex);
  if (const auto known = memory().blocks.find(block); known != memory().blocks.end())
    known->second.users.insert(stream);
}

std::size_t allocated_bytes(c10::DeviceIndex device) {
  const std::lock_guard lock(memory().mutex);
  return memory().allocated.at(device);
}

#ifdef SIM_HAS_ALLOCATOR_EVENTS
// See docs/memory.md. Only the first device reports, so that the second tests what opscope does without.
extern "C" bool opscope_attach_allocator_tracker(c10::Device device,
                                                 const c10::CachingDeviceAllocator::AllocatorTraceTracker& tracker) {
  if (device != c10::Device(kType, 0)) return false;
  const std::lock_guard lock(memory().mutex);
  memory().trackers.push_back(tracker);
  return true;
}
#endif

}  // namespace sim
