#include "record/polled_storages.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace opscope {

PolledStorages::Entry* PolledStorages::find(void* storage) {
  const auto found = positions_.find(storage);
  return found == positions_.end() ? nullptr : &entries_[found->second];
}

PolledStorages::Entry* PolledStorages::find_at(const void* address) {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? nullptr : find(found->second);
}

void PolledStorages::add(const TrackedBlock& block, const void* address) {
  positions_[block.storage] = entries_.size();
  Entry& entry = entries_.emplace_back(Entry{block});
  set_extent(entry, {address, block.bytes});
  warm(entry);
}

void PolledStorages::set_extent(Entry& entry, adapter::Extent extent) {
  void* const storage = entry.block.storage;
  by_size_.erase({std::exchange(entry.block.bytes, extent.bytes), storage});
  if (entry.address != nullptr && find_at(entry.address) == &entry) by_address_.erase(entry.address);
  entry.address = extent.address;
  if (extent.bytes != 0) by_size_.emplace(extent.bytes, storage);
  // Of several storages at one address, the first owns the memory.
  if (extent.address != nullptr) by_address_.emplace(extent.address, storage);
}

void PolledStorages::warm(Entry& entry) {
  constexpr std::uint8_t kWarmLooks = 16;
  if (entries_.size() > kFew && std::exchange(entry.warm_looks, kWarmLooks) == 0) warm_.push_back(entry.block.storage);
}

PolledStorages::Sight PolledStorages::look_at(Entry& entry, const Look& look) {
  const Sight sight = look(entry);
  if (sight == Sight::kGone) remove(entry);
  return sight;
}

void PolledStorages::look_at_all(const Look& look) {
  for (std::size_t i = 0; i < entries_.size();) i += look_at(entries_[i], look) == Sight::kGone ? 0 : 1;
  std::erase_if(warm_, [this](void* storage) { return find(storage) == nullptr; });
}

void PolledStorages::look_at_some(const Look& look) {
  if (entries_.size() <= kFew) {
    look_at_all(look);
    return;
  }
  std::erase_if(warm_, [&](void* storage) {
    Entry* const entry = find(storage);
    if (entry == nullptr || entry->warm_looks == 0 || look_at(*entry, look) == Sight::kGone) return true;
    return --entry->warm_looks == 0;
  });

  std::array<void*, 16> largest{};
  std::size_t count = 0;
  for (auto next = by_size_.begin(); next != by_size_.end() && count < largest.size(); ++next)
    largest[count++] = next->second;
  for (void* storage : std::span(largest).first(count)) look_at(*find(storage), look);

  constexpr std::size_t kSample = 64;
  const std::size_t stride = entries_.size() / kSample + 1;
  for (std::size_t i = ++samples_ % stride; i < entries_.size(); i += stride) {
    if (look_at(entries_[i], look) == Sight::kSame) continue;
    look_at_all(look);
    return;
  }
}

void PolledStorages::remove(Entry& entry) {
  set_extent(entry, {});
  positions_[entries_.back().block.storage] = static_cast<std::size_t>(&entry - entries_.data());
  positions_.erase(entry.block.storage);
  entry = entries_.back();
  entries_.pop_back();
}

}  // namespace opscope
