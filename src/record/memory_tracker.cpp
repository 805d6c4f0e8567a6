#include "record/memory_tracker.h"

#include <algorithm>
#include <ranges>

namespace opscope {
namespace {

// Looking at a storage must stay cheap beside filling this much memory.
constexpr std::uint64_t kHostBytesPerLook = 16 << 10;
// Without an allocator's reports, storages are looked at whenever memory has grown by one part in this many.
constexpr std::uint64_t kPollPrecision = 2000;
// A step file need not begin with more of a census than this, unless as much has happened since the last.
constexpr std::size_t kSmallCensus = 10'000;

}  // namespace

MemoryTracker::MemoryTracker(TraceWriter& writer, Symbols& symbols, const adapter::Framework& framework,
                             StorageTable& storages, RunVitals& vitals)
    : writer_(writer), symbols_(symbols), framework_(framework), storages_(storages), vitals_(vitals) {
  devices_.push_back({"cpu", symbols_.text("cpu")});
  // These are left over from an earlier recording.
  take_allocator_events(events_);
}

void MemoryTracker::poll() {
  update(nullptr);
  host_bytes_since_poll_ = found_bytes_since_poll_ = 0;
  polled_.look_at_all(look_);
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
  for (const PolledStorages::Entry& polled : polled_.entries()) storages_.unwatch_later(polled.block.storage);
  polled_.clear();
}

void MemoryTracker::take_in(const Op* op) {
  if (is_selected_ && census_file_ != writer_.closed_files()) write_census();
  if (is_selected_ && !released_unselected_.empty()) {
    for (const StorageId id : std::exchange(released_unselected_, {})) writer_.add(Release{id, step_, ++time_ns_});
  }
  take_allocator_events(events_);
  match_new_storages_to_events();
  is_amid_events_ = true;
  for (const AllocatorEvent& event : events_) take_event(event, op);
  is_amid_events_ = false;
  for (const NewStorage& added : storages_.new_storages()) {
    if (added.storage != 0) take_new_storage(added, op);
  }
  storages_.new_storages().clear();
  follow_recent_storages();
  if (op != nullptr) time_ns_ = std::max(time_ns_, op->start_ns + op->duration_ns);
}

// Nearly every new storage holds a block that its op has just allocated.
void MemoryTracker::match_new_storages_to_events() {
  for (NewStorage& added : storages_.new_storages()) {
    if (added.memory == nullptr || added.has_moved) continue;
    // The search is short even for an op with many results, each of which is usually the latest that is left.
    const auto latest = std::ranges::find_if(events_ | std::views::reverse, [&](const AllocatorEvent& event) {
      return event.address == added.memory && (event.device == nullptr || event.device == added.device);
    });
    if (latest.base() != events_.begin() && latest->bytes != 0 && latest->storage == 0) {
      latest->storage = std::exchange(added.storage, 0);
      latest->storage_handle = added.handle;
    }
  }
}

void MemoryTracker::take_event(const AllocatorEvent& event, const Op* op) {
  const std::uint16_t device = event.device == nullptr ? 0 : device_index(event.device);
  // Before an allocation, that finds a block which was freed behind the adapter's back.
  if (event.address != nullptr) take_release(event, device);
  if (event.bytes == 0) return;
  const bool is_of_op = op != nullptr && (event.open_op == op || event.is_from_worker);
  if (is_of_op) time_ns_ = std::max(time_ns_, op->start_ns);
  const Block block{.id = event.storage != 0 ? event.storage : storages_.next_id(),
                    .bytes = event.bytes,
                    .origin = is_of_op ? MemoryOrigin::of(*op) : event.origin,
                    .device = device,
                    .storage = event.storage_handle};
  if (event.address == nullptr) {
    polled_.look_at_all(look_);
    write(block, AllocationKind::kRefused);
    return;
  }
  if (device == 0) {
    host_bytes_since_poll_ += block.bytes;
    if (host_bytes_since_poll_ >= kHostBytesPerLook * std::min(polled_.entries().size(), PolledStorages::kFew))
      poll_some();
  }
  devices_[device].blocks.emplace(event.address, block);
  allocate(block, AllocationKind::kNew);
}

void MemoryTracker::take_release(const AllocatorEvent& event, std::uint16_t device) {
  auto& blocks = devices_[device].blocks;
  if (const auto known = blocks.find(event.address); known != blocks.end()) {
    Block block = known->second;
    blocks.erase(known);
    release(block);
    // Sharded training shrinks a storage to nothing and grows it again. A caching allocator may then give it the same
    // address, so that nobody would see it move.
    const Storage* const storage = device != 0 && block.storage != nullptr ? storages_.find(block.storage) : nullptr;
    if (storage == nullptr || storage->id != block.id || framework_.storage_is_freed(block.storage)) return;
    block.bytes = 0;
    if (polled_.find(block.storage) == nullptr) start_polling(block, nullptr);
  } else if (auto* const older = device != 0 ? polled_.find_at(event.address) : nullptr) {
    if (older->block.device != device) return;
    release(older->block);
    polled_.set_extent(*older, {});
  }
}

void MemoryTracker::take_new_storage(const NewStorage& added, const Op* op) {
  if (framework_.devices.measure_storage == nullptr) return;
  const adapter::Extent extent = framework_.devices.measure_storage(added.handle);
  if (extent.bytes == 0) return;
  const std::uint16_t index = device_index(added.device);
  if (extent.bytes <= adapter::kLargestUntrackedBytes) return;
  if (auto* const polled = added.has_moved ? polled_.find(added.handle) : nullptr) {
    polled_.look_at(*polled, look_);
    return;
  }
  const MemoryOrigin origin = op != nullptr ? MemoryOrigin::of(*op) : MemoryOrigin{};
  Device& device = devices_[index];
  if (const auto known = device.blocks.find(extent.address); known != device.blocks.end()) {
    adopt(known.value(), added.storage, added.handle, origin);
    return;
  }
  const Block block{added.storage, extent.bytes, origin, index, added.handle};
  found_bytes_since_poll_ += block.bytes;
  if (found_bytes_since_poll_ >= device.live_bytes / kPollPrecision) poll_some();
  if (op != nullptr) time_ns_ = std::max(time_ns_, op->start_ns);
  start_polling(block, device.is_followed ? extent.address : nullptr);
  allocate(block, added.is_result ? AllocationKind::kNew : AllocationKind::kFound);
}

void MemoryTracker::adopt(Block& block, StorageId id, void* storage, const MemoryOrigin& origin) {
  // Then this storage only borrows another's memory.
  if (block.storage != nullptr) return;
  block.storage = storage;
  if (block.origin.stack == 0 || block.origin.stack == origin.stack) block.origin = origin;
  write(block, AllocationKind::kAdopted, std::exchange(block.id, id));
}

void MemoryTracker::start_polling(const Block& block, const void* address) {
  framework_.watch_storage(block.storage);
  polled_.add(block, address);
}

void MemoryTracker::follow_recent_storages() {
  if (!follows_a_device_ && polled_.entries().size() <= PolledStorages::kFew) return;
  storages_.take_recent([this](void* storage) {
    PolledStorages::Entry* const polled = polled_.find(storage);
    if (polled == nullptr) return;
    polled_.warm(*polled);
    if (polled->block.bytes == 0) polled_.look_at(*polled, look_);
  });
}

void MemoryTracker::poll_some() {
  host_bytes_since_poll_ = found_bytes_since_poll_ = 0;
  if (!is_amid_events_) follow_recent_storages();
  polled_.look_at_some(look_);
}

MemoryTracker::Sight MemoryTracker::look_at(PolledStorages::Entry& entry) {
  Block& block = entry.block;
  Device& device = devices_[block.device];
  // The storage would show what an event that is still to be taken has done.
  if (device.is_followed && is_amid_events_) return Sight::kSame;
  adapter::Extent extent = framework_.devices.measure_storage(block.storage);
  if (!device.is_followed) extent.address = nullptr;
  const bool is_same = extent.bytes == block.bytes && extent.address == entry.address;
  if (is_same && extent.bytes != 0) return Sight::kSame;

  if (block.bytes != 0) release(block);
  const auto reported = device.blocks.find(extent.address);
  if (reported != device.blocks.end()) adopt(reported.value(), block.id, block.storage, block.origin);
  if (reported != device.blocks.end() || (extent.bytes == 0 && framework_.storage_is_freed(block.storage))) {
    storages_.unwatch_later(block.storage);
    return Sight::kGone;
  }
  if (is_same) return Sight::kSame;
  polled_.set_extent(entry, extent);
  if (extent.bytes != 0) allocate(block, AllocationKind::kNew);
  return Sight::kChanged;
}

// With all that is alive at its start, a step file can be read without those before it, which may be deleted.
void MemoryTracker::write_census() {
  const bool is_first = !std::exchange(census_file_, writer_.closed_files());
  std::size_t alive = polled_.entries().size();
  for (const Device& device : devices_) alive += device.blocks.size();
  if (!is_first && alive > kSmallCensus + records_since_census_) return;
  ++time_ns_;
  for (const Device& device : devices_) {
    for (const auto& [address, block] : device.blocks) write(block, AllocationKind::kCarried);
  }
  for (const PolledStorages::Entry& polled : polled_.entries()) {
    if (polled.block.bytes != 0) write(polled.block, AllocationKind::kCarried);
  }
  records_since_census_ = 0;
}

void MemoryTracker::allocate(const Block& block, AllocationKind kind) {
  Device& device = devices_[block.device];
  device.live_bytes += block.bytes;
  device.peak_bytes = std::max(device.peak_bytes, device.live_bytes);
  released_unselected_.erase(block.id);
  write(block, kind);
}

void MemoryTracker::release(const Block& block) {
  devices_[block.device].live_bytes -= block.bytes;
  if (is_selected_) {
    writer_.add(Release{block.id, step_, ++time_ns_});
  } else if (block.id <= highest_written_id_) {
    released_unselected_.insert(block.id);
  }
}

void MemoryTracker::write(const Block& block, AllocationKind kind, StorageId replaces) {
  if (!is_selected_) return;
  ++records_since_census_;
  highest_written_id_ = std::max(highest_written_id_, block.id);
  if (kind != AllocationKind::kCarried) ++time_ns_;
  const MemoryOrigin& origin = block.origin;
  writer_.add(Allocation{block.id, step_, time_ns_, block.bytes, devices_[block.device].text, origin.op, kind,
                         origin.stack, origin.module, origin.op_type, origin.phase, replaces});
}

// A device's allocator is first asked here, since before its first tensor it may not be set up.
std::uint16_t MemoryTracker::device_index(const char* name) {
  const auto found = std::ranges::find(devices_, std::string_view(name), &Device::name);
  if (found != devices_.end()) return static_cast<std::uint16_t>(found - devices_.begin());
  const bool is_followed = framework_.devices.follow_allocator != nullptr && framework_.devices.follow_allocator(name);
  if (is_followed) writer_.add(Property{std::string("allocator of ") + name, "followed"});
  follows_a_device_ |= is_followed;
  devices_.push_back({name, symbols_.text(name), is_followed});
  return static_cast<std::uint16_t>(devices_.size() - 1);
}

}  // namespace opscope
