// Stands in front of torch's CPU allocator. Blocks keep their address and size, so the profiler sees what it would.
#include "allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/StorageImpl.h>

namespace opscope::torch_adapter {
namespace {

// A deleter has no object to ask.
const adapter::Core* listening_core = nullptr;
c10::DeleterFnPtr inner_deleter = nullptr;

class ReportingAllocator final : public c10::Allocator {
 public:
  ReportingAllocator(const adapter::Core& core, c10::Allocator* inner) : inner_(inner) {
    listening_core = &core;
    inner_deleter = inner->raw_deleter();
  }

  c10::Allocator* inner() const { return inner_; }

  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes <= adapter::kLargestUntrackedBytes || UnreportedAllocations::depth != 0) return inner_->allocate(bytes);
    c10::DataPtr block;
    try {
      block = inner_->allocate(bytes);
    } catch (...) {
      listening_core->devices.allocate(nullptr, bytes);
      throw;
    }
    if (block.get() == block.get_context() && block.compare_exchange_deleter(inner_deleter, release)) {
      listening_core->devices.allocate(block.get(), bytes);
    }
    return block;
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { inner_->copy_data(to, from, bytes); }

 private:
  // The core hears of it first, before another thread can be given the address.
  static void release(void* address) {
    if (address != nullptr) listening_core->devices.release(address);
    inner_deleter(address);
  }

  c10::Allocator* inner_;
};

}  // namespace

void observe_allocator(const adapter::Core& core, bool on) {
  // Never destroyed: storages keep a pointer to their allocator.
  static auto* const reporting = new ReportingAllocator(core, c10::GetCPUAllocator());
  // An allocator that the program has brought since stays, and its storages are found as they are used.
  if (reporting->inner()->raw_deleter() == nullptr) return;
  if (on && c10::GetCPUAllocator() == reporting->inner()) c10::SetCPUAllocator(reporting);
  if (!on && c10::GetCPUAllocator() == reporting) c10::SetCPUAllocator(reporting->inner());
}

adapter::Extent measure_storage(void* storage) noexcept {
  auto* const watched = static_cast<c10::StorageImpl*>(storage);
  if (c10::raw::weak_intrusive_ptr::use_count(watched) == 0) return {};
  try {
    const void* const address = watched->_mutable_data_ptr_no_checks().get();
    // A wrapper tensor's storage claims a size and has no memory.
    if (address == nullptr && watched->device_type() != c10::DeviceType::Meta) return {};
    return {address, watched->nbytes()};
  } catch (const std::exception&) {
    return {};  // its size is symbolic
  }
}

}  // namespace opscope::torch_adapter
