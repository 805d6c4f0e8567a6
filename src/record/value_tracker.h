#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "digest/digest.h"
#include "opscope/adapter.h"
#include "record/geometry.h"
#include "record/symbols.h"
#include "trace/trace_writer.h"

namespace opscope {

// What the recorder remembers of a value whose memory has not been written since.
struct LiveValue {
  ValueId id = 0;
  Region region;
  const void* identity = nullptr;
  ValueId digest_owner = 0;  // itself, a lender, or 0 while it has no digest
  std::uint64_t owner_checksum = 0;
  Region owner_region;
  bool rearranged = false;
  bool has_nan = false;
  bool has_inf = false;

  bool is_nonfinite() const { return has_nan || has_inf; }
};

// What the step clock needs to know of a storage.
struct StorageHistory {
  OpId last_write = 0;
  Phase last_write_phase = Phase::kForward;
  bool is_trained = false;  // holds a parameter or optimizer state
};

enum class Need : std::uint8_t {
  kIdentity,
  kStatistics,  // which a transpose or broadcast can borrow
  kOwnOrder,    // a sketch and checksum in the tensor's own order as well
};

// Follows the contents of every storage, so that each tensor read can be tied to the writes that made it,
// through views and in-place updates. Adds Value, LateDigest and Label records. Not thread-safe.
class ValueTracker {
 public:
  struct Writer {
    OpId op = 0;
    Phase phase = Phase::kForward;
    Origin origin = Origin::kComputed;
    ValueId source = 0;  // the value that an op inside this one computed it as
  };

  ValueTracker(TraceWriter& writer, Symbols& symbols, const adapter::Framework& framework)
      : writer_(writer), symbols_(symbols), framework_(framework) {}
  ValueTracker(const ValueTracker&) = delete;
  ValueTracker& operator=(const ValueTracker&) = delete;

  LiveValue read(const adapter::Tensor& tensor, Need need);
  LiveValue view(const adapter::Tensor& tensor, OpId op);
  LiveValue write(const adapter::Tensor& tensor, const Writer& writer, const std::optional<Digest>& digest);

  // Digests the tensor again, and gives it a new value if something unrecorded has changed it.
  LiveValue read_again(const adapter::Tensor& tensor);

  // For a write that is not recorded.
  void forget(const adapter::Tensor& tensor);
  void forget_everything();

  // The storages that the caller must now unwatch. That may run the program's code, so it is not done under a lock.
  std::vector<void*> take_dropped() { return std::exchange(dropped_, {}); }

  // The value that an op after `op` computed for all of this tensor, or 0.
  ValueId computed_after(const adapter::Tensor& tensor, OpId op);

  void label(const adapter::Tensor& tensor, Role role, TextId name);
  StorageHistory history(const adapter::Tensor& tensor) const;

 private:
  struct Write {
    Region region;
    ValueId value;
    OpId computed_by;
  };
  struct Storage {
    StorageId id = 0;
    const void* memory = nullptr;
    StorageHistory history;
    std::vector<LiveValue> live;
    std::vector<Write> writes;  // those that still show, oldest first
    std::vector<Label> labels;
  };

  Storage& storage_of(const adapter::Tensor& tensor);
  void drop_freed_storages();
  Region region_of(const adapter::Tensor& tensor);
  static LiveValue* find_live(Storage& storage, const Region& region, const void* identity);
  LiveValue& add_live(Storage& storage, const Region& region, const adapter::Tensor& tensor);
  LiveValue& add_view(Storage& storage, const Region& region, const adapter::Tensor& tensor, OpId op);
  void merge_old_writes(Storage& storage);
  static void overwrite(Storage& storage, const Region& region);
  static bool borrow_digest(Storage& storage, LiveValue& value, Need need);
  void digest_late(Storage& storage, LiveValue& value, Need need);
  void compute_late(const Storage& storage, LiveValue& value);
  Digest digest_region(const Storage& storage, const Region& region) const;

  TraceWriter& writer_;
  Symbols& symbols_;
  const adapter::Framework& framework_;
  std::unordered_map<void*, Storage> storages_;
  Storage nowhere_;  // stands in for the storage of a tensor that has none
  std::size_t next_sweep_ = 0;
  StorageId last_storage_ = 0;
  ValueId last_value_ = 0;
  std::vector<ValueId> sources_;
  std::vector<void*> dropped_;
};

// Nothing if the host cannot read the tensor. Needs no lock.
std::optional<Digest> digest_tensor(const adapter::Tensor& tensor, const adapter::Framework& framework);

}  // namespace opscope
