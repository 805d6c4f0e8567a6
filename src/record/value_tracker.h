#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "digest/digest.h"
#include "opscope/adapter.h"
#include "record/device_queue.h"
#include "record/storage_table.h"
#include "record/symbols.h"
#include "trace/trace_writer.h"

namespace opscope {

enum class DigestNeed : std::uint8_t {
  kIdentity,
  kStatistics,  // which a transpose or broadcast can borrow
  kOwnOrder,    // a sketch and checksum in the tensor's own order as well
};

// A tensor that a kernel has written, or on a device may have.
struct Rewrite {
  adapter::Tensor tensor;
  ValueId before = 0;  // 0 if it had no values
  bool is_certain = true;
};

// Follows the contents of every storage, so that each tensor read can be tied to the writes that made it,
// through views and in-place updates. Adds Value, LateDigest and Label records. Not thread-safe.
class ValueTracker {
 public:
  struct Writer {
    OpId op = 0;
    Phase phase = Phase::kForward;
    Origin origin = Origin::kComputed;
    ValueId source = 0;  // the value that an op inside this one computed it as, or that it may still be
    bool is_pending = false;
    bool is_in_chunks = false;  // its digest is from digest_table
  };

  // Is told of each digest with a NaN or Inf that a device delivers, and how its storage stood when it was asked for.
  using NonfiniteListener = std::function<void(const Digest&, const StorageHistory&)>;

  ValueTracker(TraceWriter& writer, Symbols& symbols, const adapter::Framework& framework, StorageTable& storages,
               DeviceQueue& devices, NonfiniteListener on_late_nonfinite)
      : writer_(writer),
        symbols_(symbols),
        framework_(framework),
        storages_(storages),
        devices_(devices),
        on_late_nonfinite_(std::move(on_late_nonfinite)) {}

  LiveValue read(const adapter::Tensor& tensor, DigestNeed need);
  LiveValue peek(const adapter::Tensor& tensor, DigestNeed need);  // for a read that is not the program's own
  std::optional<LiveValue> find(const adapter::Tensor& tensor);    // makes no value for a tensor that has none
  LiveValue view(const adapter::Tensor& tensor, OpId op);
  LiveValue write(const adapter::Tensor& tensor, const Writer& writer, const std::optional<Digest>& digest);

  // For an op that touches only a part of a large table. The value has no digest if that would cost too much.
  LiveValue read_table(const adapter::Tensor& table);
  // Of a table that had one before these rows were written. Only the first call reads all of it.
  Digest digest_table(const adapter::Tensor& table, std::span<const std::int64_t> rows);

  // Digests the tensor again, and gives it a new value if something unrecorded has changed it.
  LiveValue read_again(const adapter::Tensor& tensor);

  // Whether it was allocated, and no op has written or read all of it since.
  bool is_blank(const adapter::Tensor& tensor) { return blankness(tensor) != Blank::kNo; }
  bool is_wholly_blank(const adapter::Tensor& tensor) { return blankness(tensor) == Blank::kWholly; }

  // Whether a collective or a copy may still be writing to it.
  bool is_pending(const adapter::Tensor& tensor);

  // Adds the tensor unless it is known to be as it was, or was never digested. Blank memory counts as written, and so
  // do an array that was imported after the op `since` and, with `is_result`, whatever was never digested.
  void add_rewrite(const adapter::Tensor& tensor, OpId since, std::vector<Rewrite>& rewrites, bool is_result = false);

  // Calls back in the devices' turn, with the value as it is once its digest has arrived, or has been lost.
  void when_digested(const LiveValue& value, std::function<void(const LiveValue&)> take);

  // From here on, the parameter's digests are kept. With `is_initial`, its present values precede the update.
  void watch_parameter(const adapter::Tensor& tensor, bool is_initial);
  void begin_update() { ++updates_; }

  // Calls back in the devices' turn with an estimate of the L2 norm of what the latest update has added to a watched
  // parameter, or with nothing if its values before or after are unknown.
  void with_update_norm(const adapter::Tensor& tensor, std::function<void(std::optional<double>)> take);

  // For a write that is not recorded.
  void forget(const adapter::Tensor& tensor);

  // Whether an op after `op` has computed some of this tensor.
  bool is_computed_after(const adapter::Tensor& tensor, OpId op);

  // A value for the same elements, digested under their global indices.
  ValueId add_shard(const adapter::Tensor& tensor, ValueId local, const Shard& shard);

  // Fills in where the tensor lies.
  void label(const adapter::Tensor& tensor, Label label, std::optional<Shard> shard);

  struct Naming {
    TextId name = 0;
    const Shard* shard = nullptr;
  };
  Naming naming(const adapter::Tensor& tensor) const;

  StorageHistory history(const adapter::Tensor& tensor) const;

  // Returns what the storage is then taken to hold: a parameter or a buffer stays a weight.
  Contents note_contents(const adapter::Tensor& tensor, Contents contents);

 private:
  using Write = Storage::Write;
  enum class Blank : std::uint8_t { kNo, kPartly, kWholly };

  Blank blankness(const adapter::Tensor& tensor);
  const LiveValue* digested_value(const adapter::Tensor& tensor, OpId since);
  bool is_imported_after(const adapter::Tensor& tensor, OpId op);
  static void complete_writes(Storage& storage, const Footprint& footprint);
  Storage& storage_of(const adapter::Tensor& tensor);
  Footprint footprint_of(const adapter::Tensor& tensor);
  static LiveValue* find_live(Storage& storage, const Footprint& footprint, const void* identity);
  LiveValue& add_live(Storage& storage, const Footprint& footprint, const adapter::Tensor& tensor);
  LiveValue& add_view(Storage& storage, const Footprint& footprint, const adapter::Tensor& tensor, OpId op);
  void merge_old_writes(Storage& storage);
  static void overwrite(Storage& storage, const Footprint& footprint);
  static bool borrow_digest(Storage& storage, LiveValue& value, DigestNeed need);
  void digest_late(Storage& storage, LiveValue& value, DigestNeed need);
  void compute_late(Storage& storage, LiveValue& value);
  static WatchedParameter* find_parameter(Storage& storage, const Footprint& footprint);
  SharedDigest keep_digest(Storage& storage, const Footprint& footprint, const std::optional<Digest>& digest) const;
  bool start_on_device(const StridedTensor& elements, const char* device, ValueId value, const Storage& storage,
                       const SharedDigest& kept = nullptr);
  void take_late_digest(void* storage, ValueId value, const Digest& digest);
  bool is_worth_reading(const Storage& storage, const Footprint& footprint);
  Digest digest_in(Storage& storage, const Footprint& footprint) const;
  static void note_change(Storage& storage, const Footprint& footprint);
  static StridedTensor elements_in(const Storage& storage, const Footprint& footprint);

  TraceWriter& writer_;
  Symbols& symbols_;
  const adapter::Framework& framework_;
  StorageTable& storages_;
  DeviceQueue& devices_;
  NonfiniteListener on_late_nonfinite_;
  std::map<std::pair<StorageId, std::uint64_t>, Shard> shards_;  // by where their label starts
  Storage nowhere_;                                              // stands in for the storage of a tensor that has none
  std::unordered_map<ValueId, SharedDigest> wanted_digests_;     // until they arrive
  std::unordered_set<const void*> tables_met_;
  ValueId last_value_ = 0;
  std::uint64_t updates_ = 0;
  std::vector<ValueId> sources_;
};

// Nothing for a tensor without values. Those on a device have its addresses.
std::optional<StridedTensor> elements_anywhere(const adapter::Tensor& tensor);

// These give nothing if the host cannot read the tensor, and need no lock.
std::optional<StridedTensor> elements_of(const adapter::Tensor& tensor);
std::optional<Digest> digest_tensor(const adapter::Tensor& tensor, const adapter::Framework& framework);

}  // namespace opscope
