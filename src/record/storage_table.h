#pragma once

#include <tsl/robin_map.h>
#include <algorithm>
#include <array>
#include <memory>
#include <memory_resource>
#include <optional>
#include <utility>
#include <vector>

#include "base/hashing.h"
#include "digest/chunked_digest.h"
#include "digest/digest.h"
#include "opscope/adapter.h"
#include "record/geometry.h"

namespace opscope {

// What the recorder remembers of a value whose memory has not been written since.
struct LiveValue {
  ValueId id = 0;
  Footprint footprint;
  const void* identity = nullptr;
  ValueId digest_owner = 0;  // itself, a lender, or 0 while it has no digest
  std::uint64_t owner_checksum = 0;
  Footprint owner_footprint;
  bool rearranged = false;
  bool has_nan = false;
  bool has_inf = false;
  bool is_awaited = false;  // its digest is on its way from a device, and the fields from that are not set
  float rms = 0;

  bool is_nonfinite() const { return has_nan || has_inf; }
};

// What a storage holds, as far as the steps with row sketches have shown. Weights include buffers, and what is computed
// from those two alone.
enum class Contents : std::uint8_t {
  kOther,
  kProduct,  // of tensors that no module owns, or computed from one; an activation as long as no weights are known
  kWeights,
  kActivation,
};
using ReadContents = std::array<bool, 4>;  // whether an op reads each kind

// What the step clock and the row sketches need to know of a storage.
struct StorageHistory {
  OpId last_write = 0;
  Phase last_write_phase = Phase::kForward;
  bool is_trained = false;         // holds a parameter or optimizer state
  bool awaits_collective = false;  // or a copy: one of its writes may be pending
  Contents contents = Contents::kOther;
};

// Null if the digest was never taken, and empty until a device has delivered it.
using SharedDigest = std::shared_ptr<std::optional<Digest>>;

// A parameter's whole digests are kept, since two of them give the size of an update.
struct WatchedParameter {
  Footprint footprint;
  SharedDigest latest;
  SharedDigest before;       // the latest as that update began
  std::uint64_t update = 0;  // the number of updates that had begun when the latest was taken
};

struct Storage {
  struct Write {
    Footprint footprint;
    ValueId value;
    OpId computed_by;
    bool is_blank = false;    // it only allocated
    bool is_pending = false;  // it may go on until the program reads that memory
    OpId imported_by = 0;
  };
  struct Table {
    Footprint footprint;
    ChunkedDigest chunks;
  };

  StorageId id = 0;
  void* handle = nullptr;
  const void* memory = nullptr;
  bool is_on_device = false;
  bool is_unread = false;  // it is a table that ops have touched only in part, and that was left without a digest
  StorageHistory history;
  std::unique_ptr<Table> table;  // once a few of its rows have been written
  std::pmr::vector<LiveValue> live;
  std::pmr::vector<Write> writes;  // those that still show, oldest first
  std::vector<Label> labels;
  std::vector<WatchedParameter> parameters;
};

// A storage that is new to the recorder, or whose memory is.
struct NewStorage {
  void* handle = nullptr;
  StorageId storage = 0;
  const void* memory = nullptr;
  const char* device = "";
  bool is_result = false;
  bool has_moved = false;
};

// The storages that are alive, or were lately. It watches them, which keeps their handles from being used again.
class StorageTable {
 public:
  explicit StorageTable(const adapter::Framework& framework) : framework_(framework) {}

  Storage* find(void* handle) const {
    recent_[lookups_++ % recent_.size()] = handle;
    const auto found = storages_.find(handle);
    return found == storages_.end() ? nullptr : found->second;
  }
  // An op's own work has usually pushed the storages of the next out of the cache.
  void prefetch(void* handle) const;
  Storage& add(void* handle);
  void clear();

  // After ops have run unobserved, nothing is known of any storage's contents.
  void forget_contents();

  // For the memory tracker, which must take them before any handle is unwatched.
  std::vector<NewStorage>& new_storages() { return new_storages_; }
  // Visits the latest handles that were looked up since the last call. They may be compared, but not followed.
  template <class Visit>
  void take_recent(const Visit& visit) {
    for (std::size_t i = std::min(std::exchange(lookups_, 0), recent_.size()); i-- != 0;) visit(recent_[i]);
  }
  StorageId next_id() { return ++last_id_; }
  void unwatch_later(void* handle) { dropped_.push_back(handle); }

  // The handles that the caller must now unwatch. That may run the program's code, so it is not done under a lock.
  bool has_dropped() const { return !dropped_.empty(); }
  void take_dropped(std::vector<void*>& handles) { handles.swap(dropped_); }

 private:
  struct Destroy {
    void operator()(Storage* storage) const { std::destroy_at(storage); }
  };

  Storage& make_storage();
  void drop_freed(std::vector<void*>& handles);

  const adapter::Framework& framework_;
  tsl::robin_map<void*, Storage*, AddressHash> storages_;
  // Keeps a storage next to its first values and writes, and all on few pages. Storages and their vectors are used
  // again, so that it need free nothing.
  std::pmr::monotonic_buffer_resource arena_;
  std::vector<std::unique_ptr<Storage, Destroy>> pool_;
  std::vector<Storage*> spare_;
  std::vector<void*> young_;
  std::vector<void*> old_;
  std::vector<void*> dropped_;
  std::vector<NewStorage> new_storages_;
  mutable std::array<void*, 64> recent_{};
  mutable std::size_t lookups_ = 0;
  std::size_t most_old_ = 0;
  StorageId last_id_ = 0;
};

}  // namespace opscope
