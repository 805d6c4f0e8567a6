#include "device_allocators.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <dlfcn.h>
#include <torch/version.h>

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "allocator.h"
#include "device_streams.h"

#if __has_include(<cuda_stand_ins.h>) && __has_include(<c10/cuda/impl/cuda_cmake_macros.h>)
#include <c10/cuda/CUDACachingAllocator.h>
#define OPSCOPE_KNOWS_CUDA_ALLOCATOR
#endif

// Before 2.11, only CUDA's allocator has events.
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 11
#define OPSCOPE_ALLOCATOR_EVENTS c10::CachingDeviceAllocator
#define OPSCOPE_FOLLOWS_BACKENDS
#elif defined(OPSCOPE_KNOWS_CUDA_ALLOCATOR)
#define OPSCOPE_ALLOCATOR_EVENTS c10::cuda::CUDACachingAllocator
#endif

namespace opscope::torch_adapter {
namespace {

std::atomic<bool> reports_new_blocks = false;

#ifdef OPSCOPE_ALLOCATOR_EVENTS
using OPSCOPE_ALLOCATOR_EVENTS::AllocatorTraceTracker;
using OPSCOPE_ALLOCATOR_EVENTS::TraceEntry;

// Called under the allocator's lock.
class AllocatorFollower {
 public:
  AllocatorFollower(const adapter::Core& core, const char* device) : core_(core), name_(device), place_(device) {}

  c10::Device place() const { return place_; }

  void take(const TraceEntry& entry) noexcept {
    if (entry.device_ != place_.index() || entry.size_ <= adapter::kLargestUntrackedBytes) return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is compared, never followed
    const auto* const address = reinterpret_cast<const void*>(entry.addr_);
    const bool is_wanted = reports_new_blocks.load(std::memory_order_relaxed) && UnreportedAllocations::depth == 0;
    try {
      const std::lock_guard lock(mutex_);
      if (entry.action_ == TraceEntry::ALLOC && is_wanted) {
        reported_.insert(address);
        core_.devices.note_device_block(name_, address, entry.size_);
      } else if (entry.action_ == TraceEntry::FREE_REQUESTED && (reported_.erase(address) != 0 || is_wanted)) {
        core_.devices.note_device_block(name_, address, 0);
      } else if (entry.action_ == TraceEntry::OOM && is_wanted) {
        core_.devices.note_device_block(name_, nullptr, entry.size_);
      }
    } catch (const std::exception&) {
      core_.warn("an allocation went unrecorded for lack of memory");
    }
  }

 private:
  const adapter::Core& core_;
  const char* name_;
  c10::Device place_;
  std::mutex mutex_;
  std::unordered_set<const void*> reported_;
};

// Throws unless torch's own allocator is in use.
bool attach_to_cuda([[maybe_unused]] const AllocatorTraceTracker& tracker) {
#ifdef OPSCOPE_KNOWS_CUDA_ALLOCATOR
  namespace caching = c10::cuda::CUDACachingAllocator;
  // Not linked, since the adapter must load without CUDA's libraries. The symbol is caching::allocator.
  void* const library = ::dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto* const current = static_cast<decltype(caching::allocator)*>(
      library == nullptr ? nullptr : ::dlsym(library, "_ZN3c104cuda20CUDACachingAllocator9allocatorE"));
  if (current == nullptr) return false;
  current->load()->attachAllocatorTraceTracker(tracker);
  return true;
#else
  return false;
#endif
}

// torch has no general way to a backend's allocator, so docs/memory.md offers backends this one.
bool attach_to_backend([[maybe_unused]] c10::Device place, [[maybe_unused]] const AllocatorTraceTracker& tracker) {
#ifdef OPSCOPE_FOLLOWS_BACKENDS
  using Attach = bool (*)(c10::Device, const AllocatorTraceTracker&);
  const auto attach = reinterpret_cast<Attach>(::dlsym(RTLD_DEFAULT, "opscope_attach_allocator_tracker"));
  return attach != nullptr && attach(place, tracker);
#else
  return false;
#endif
}

bool attach_follower(const adapter::Core& core, const char* device) {
  auto* const follower = new AllocatorFollower(core, device);
  const AllocatorTraceTracker tracker = [follower](const TraceEntry& entry) { follower->take(entry); };
  const c10::Device place = follower->place();
  return is_nvidia(place) ? attach_to_cuda(tracker) : attach_to_backend(place, tracker);
}
#else
bool attach_follower(const adapter::Core& /*core*/, const char* /*device*/) { return false; }
#endif

}  // namespace

bool follow_allocator(const adapter::Core& core, const char* device) noexcept {
  try {
    // A tracker cannot be detached, so each is attached once and never destroyed.
    static auto* const answers = new std::unordered_map<const char*, bool>;
    const auto [answer, is_new] = answers->try_emplace(device, false);
    if (!is_new || *device == '\0') return answer->second;
    return answer->second = attach_follower(core, device);
  } catch (const std::exception&) {
    return false;
  }
}

void observe_device_allocators(bool on) { reports_new_blocks = on; }

}  // namespace opscope::torch_adapter
