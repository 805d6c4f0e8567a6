#include "record/memory_tracker.h"

#include <algorithm>
#include <ranges>

namespace opscope {
namespace {

// Looking at a storage must stay cheap beside filling this much memory.
constexpr std::uint64_t kHostBytesPerLook = 16 << 10;
// A device without an allocator's reports is overcounted by at most one part in this many.
constexpr std::uint64_t kPollPrecision = 2000;
// A step file need not begin with more of a census than this, unless as much has happened since the last.
constexpr std::size_t kSmallCensus = 10'000;

}  // namespace

MemoryTracker::MemoryTracker(TraceWriter& writer, Symbols& symbols, const adapter::Framework& framework,
                             StorageTable& storages, RunVitals& vitals)
    : writer_(writer), symbols_(symbols), framework_(framework), storages_(storages), vitals_(vitals) {
  device_index("cpu");
  // These are left over from an earlier recording.
  take_allocator_events(events_);
}

void MemoryTracker::poll() {
  update(nullptr);
  poll_storages();
}

void MemoryTracker::set_step(std::uint64_t step, bool is_selected) {
  step_ = step;
  is_selected_ = is_selected;
}

void MemoryTracker::publish_peaks() {
  for (Device& device : devices_) {
    if (device.peak_bytes == device.published_peak) continue;
    vitals_.note_tensor_peak(device.name, device.published_peak = device.peak_bytes);
  }
}

void MemoryTracker::finish() {
  update(nullptr);
  publish_peaks();
  for (const PolledBlock& polled : polled_) storages_.unwatch_later(polled.handle);
  polled_.clear();
}

void MemoryTracker::take_in(const Op* op) {
  if (is_selected_ && census_file_ != writer_.closed_files()) write_census();
  take_allocator_events(events_);
  match_new_storages_to_events();
  for (const AllocatorEvent& event : events_) take_event(event, op);
  for (const NewStorage& added : storages_.new_storages()) {
    if (added.storage != 0) take_new_storage(added, op);
  }
  storages_.new_storages().clear();
  if (op != nullptr) time_ns_ = std::max(time_ns_, op->start_ns + op->duration_ns);
}

// Nearly every new storage holds a block that its op has just allocated.
void MemoryTracker::match_new_storages_to_events() {
  for (NewStorage& added : storages_.new_storages()) {
    if (added.memory == nullptr || added.has_moved) continue;
    // The search is short even for an op with many results, each of which is usually the latest that is left.
    const auto latest = std::ranges::find(events_ | std::views::reverse, added.memory, &AllocatorEvent::address);
    if (latest.base() != events_.begin() && latest->bytes != 0 && latest->storage == 0) {
      latest->storage = std::exchange(added.storage, 0);
    }
  }
}

void MemoryTracker::take_event(const AllocatorEvent& event, const Op* op) {
  if (event.bytes == 0) {
    if (const auto known = blocks_.find(event.address); known != blocks_.end()) {
      release(known->second);
      blocks_.erase(known);
    }
    return;
  }
  const bool is_of_op = op != nullptr && (event.open_op == op || event.is_from_worker);
  if (is_of_op) time_ns_ = std::max(time_ns_, op->start_ns);
  const Block block{.id = event.storage != 0 ? event.storage : storages_.next_id(),
                    .bytes = event.bytes,
                    .origin = is_of_op ? MemoryOrigin::of(*op) : event.origin,
                    .has_storage = event.storage != 0};
  host_bytes_since_poll_ += block.bytes;
  if (host_bytes_since_poll_ >= kHostBytesPerLook * polled_.size()) poll_storages();
  if (event.address == nullptr) {
    write(block, AllocationKind::kRefused);
    return;
  }
  const auto [entry, is_new] = blocks_.try_emplace(event.address, block);
  // The block that had this address was freed behind the adapter's back.
  if (!is_new) release(std::exchange(entry.value(), block));
  allocate(block, AllocationKind::kNew);
}

void MemoryTracker::take_new_storage(const NewStorage& added, const Op* op) {
  if (framework_.devices.measure_storage == nullptr) return;
  const adapter::Extent extent = framework_.devices.measure_storage(added.handle);
  if (extent.bytes <= adapter::kLargestUntrackedBytes) return;
  if (added.has_moved && std::ranges::count(polled_, added.handle, &PolledBlock::handle) != 0) return;
  const MemoryOrigin origin = op != nullptr ? MemoryOrigin::of(*op) : MemoryOrigin{};

  if (const auto known = blocks_.find(extent.address); known != blocks_.end()) {
    Block& block = known.value();
    // Otherwise this storage only borrows another's memory.
    if (std::exchange(block.has_storage, true)) return;
    if (block.origin.stack == 0 || block.origin.stack == origin.stack) block.origin = origin;
    write(block, AllocationKind::kAdopted, std::exchange(block.id, added.storage));
    return;
  }
  const Block block{added.storage, extent.bytes, origin, device_index(added.device), true};
  found_bytes_since_poll_ += block.bytes;
  if (found_bytes_since_poll_ >= devices_[block.device].live_bytes / kPollPrecision) poll_storages();
  if (op != nullptr) time_ns_ = std::max(time_ns_, op->start_ns);
  framework_.watch_storage(added.handle);
  polled_.push_back({added.handle, block});
  allocate(block, added.is_result ? AllocationKind::kNew : AllocationKind::kFound);
}

void MemoryTracker::poll_storages() {
  host_bytes_since_poll_ = found_bytes_since_poll_ = 0;
  for (std::size_t i = 0; i < polled_.size();) {
    auto& [handle, block] = polled_[i];
    const std::uint64_t bytes = framework_.devices.measure_storage(handle).bytes;
    if (bytes != block.bytes) {
      if (block.bytes != 0) release(block);
      // Sharded training shrinks a storage to nothing and grows it again.
      block.bytes = bytes;
      if (bytes != 0) allocate(block, AllocationKind::kNew);
    }
    if (bytes == 0 && framework_.storage_is_freed(handle)) {
      storages_.unwatch_later(handle);
      polled_[i] = polled_.back();
      polled_.pop_back();
    } else {
      ++i;
    }
  }
}

// With all that is alive at its start, a step file can be read without those before it, which may be deleted.
void MemoryTracker::write_census() {
  const bool is_first = !std::exchange(census_file_, writer_.closed_files());
  if (!is_first && blocks_.size() + polled_.size() > kSmallCensus + records_since_census_) return;
  ++time_ns_;
  for (const auto& [address, block] : blocks_) write(block, AllocationKind::kCarried);
  for (const PolledBlock& polled : polled_) {
    if (polled.block.bytes != 0) write(polled.block, AllocationKind::kCarried);
  }
  records_since_census_ = 0;
}

void MemoryTracker::allocate(const Block& block, AllocationKind kind) {
  Device& device = devices_[block.device];
  device.live_bytes += block.bytes;
  device.peak_bytes = std::max(device.peak_bytes, device.live_bytes);
  write(block, kind);
}

void MemoryTracker::release(const Block& block) {
  devices_[block.device].live_bytes -= block.bytes;
  if (is_selected_) writer_.add(Release{block.id, step_, ++time_ns_});
}

void MemoryTracker::write(const Block& block, AllocationKind kind, StorageId replaces) {
  if (!is_selected_) return;
  ++records_since_census_;
  if (kind != AllocationKind::kCarried) ++time_ns_;
  const MemoryOrigin& origin = block.origin;
  writer_.add(Allocation{block.id, step_, time_ns_, block.bytes, devices_[block.device].text, origin.op, kind,
                         origin.stack, origin.module, origin.op_type, origin.phase, replaces});
}

std::uint16_t MemoryTracker::device_index(std::string_view name) {
  auto found = std::ranges::find(devices_, name, &Device::name);
  if (found == devices_.end()) found = devices_.insert(found, {name, symbols_.text(name)});
  return static_cast<std::uint16_t>(found - devices_.begin());
}

}  // namespace opscope
