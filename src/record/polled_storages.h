#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <set>
#include <vector>

#include "base/hashing.h"
#include "opscope/adapter_devices.h"
#include "record/allocator_log.h"

namespace opscope {

struct TrackedBlock {
  StorageId id = 0;
  std::uint64_t bytes = 0;
  MemoryOrigin origin;
  std::uint16_t device = 0;
  void* storage = nullptr;  // the handle of the one that it belongs to, if that is known
};

// The storages that must be asked whether they still have their memory, and the choice of which to ask.
class PolledStorages {
 public:
  // Up to this many, each look is at all.
  static constexpr std::size_t kFew = 256;

  struct Entry {
    TrackedBlock block;
    const void* address = nullptr;  // if an allocator may report it
    std::uint8_t warm_looks = 0;
  };
  enum class Sight : std::uint8_t { kSame, kChanged, kGone };
  // It may call `set_extent`. An entry that is gone is removed.
  using Look = std::function<Sight(Entry&)>;

  const std::vector<Entry>& entries() const { return entries_; }
  Entry* find(void* storage);
  Entry* find_at(const void* address);

  void add(const TrackedBlock& block, const void* address);
  void set_extent(Entry& entry, adapter::Extent extent);
  void clear() { *this = {}; }

  // An op has used it, so it may soon be freed.
  void warm(Entry& entry);

  Sight look_at(Entry& entry, const Look& look);
  void look_at_all(const Look& look);

  // At those that were used lately, the largest, and a sample of the others; at all if the sample shows a change. The
  // chance of that falls as their number rises, so on average a release costs the same however many there are.
  void look_at_some(const Look& look);

 private:
  void remove(Entry& entry);

  std::vector<Entry> entries_;
  tsl::robin_map<void*, std::size_t, AddressHash> positions_;
  tsl::robin_map<const void*, void*, AddressHash> by_address_;
  std::set<std::pair<std::uint64_t, void*>, std::greater<>> by_size_;
  std::vector<void*> warm_;
  std::size_t samples_ = 0;
};

}  // namespace opscope
