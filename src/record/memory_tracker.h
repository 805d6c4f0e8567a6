#pragma once

#include <tsl/robin_map.h>

#include <deque>
#include <set>
#include <vector>

#include "record/allocator_log.h"
#include "record/polled_storages.h"
#include "record/run_vitals.h"
#include "record/storage_table.h"
#include "record/symbols.h"
#include "trace/trace_writer.h"

namespace opscope {

// Follows the memory that tensors take, and adds Allocation and Release records. Not thread-safe.
//
// The host's allocator reports each of its blocks, also those that a kernel uses inside, and so does a device's if it
// can. Any other storage is found when an op touches it and asked from time to time whether it is still there: one that
// is older than the recording, is NumPy's, or lies on another device.
class MemoryTracker {
 public:
  MemoryTracker(TraceWriter& writer, Symbols& symbols, const adapter::Framework& framework, StorageTable& storages,
                RunVitals& vitals);

  // Takes in what has happened since the last call. `op` is the one that has just ended, if any.
  void update(const Op* op) {
    if (has_allocator_events() || !storages_.new_storages().empty()) take_in(op);
  }

  // Between the phases of a step: looks at every storage that reports nothing itself.
  void poll();

  // Only the selected steps get records.
  void set_step(std::uint64_t step, bool is_selected);

  void publish_peaks();
  void finish();

 private:
  using Block = TrackedBlock;
  using Sight = PolledStorages::Sight;
  struct Device {
    std::string_view name;
    TextId text = 0;
    bool is_followed = false;  // never the host, whose allocator reports the end of no older block
    tsl::robin_map<const void*, Block, AddressHash> blocks{};  // that its allocator has reported
    std::uint64_t live_bytes = 0;
    std::uint64_t peak_bytes = 0;
    std::uint64_t published_peak = 0;
  };

  void take_in(const Op* op);
  void match_new_storages_to_events();
  void take_event(const AllocatorEvent& event, const Op* op);
  void take_new_storage(const NewStorage& added, const Op* op);
  void take_release(const AllocatorEvent& event, std::uint16_t device);
  void adopt(Block& block, StorageId id, void* storage, const MemoryOrigin& origin);
  void start_polling(const Block& block, const void* address);
  void follow_recent_storages();
  void poll_some();
  Sight look_at(PolledStorages::Entry& entry);
  void write_census();
  void allocate(const Block& block, AllocationKind kind);
  void release(const Block& block);
  void write(const Block& block, AllocationKind kind, StorageId replaces = 0);
  std::uint16_t device_index(const char* name);

  TraceWriter& writer_;
  Symbols& symbols_;
  const adapter::Framework& framework_;
  StorageTable& storages_;
  RunVitals& vitals_;
  PolledStorages polled_;
  const PolledStorages::Look look_ = std::bind_front(&MemoryTracker::look_at, this);
  std::deque<Device> devices_;  // the host first
  bool follows_a_device_ = false;
  bool is_amid_events_ = false;
  std::vector<AllocatorEvent> events_;
  std::uint64_t step_ = 0;
  bool is_selected_ = false;
  std::uint64_t time_ns_ = 0;  // rises with each record, and so gives their order
  std::uint64_t host_bytes_since_poll_ = 0;
  std::uint64_t found_bytes_since_poll_ = 0;
  StorageId highest_written_id_ = 0;
  std::set<StorageId> released_unselected_;  // they get their record in the next selected step
  std::optional<std::uint64_t> census_file_;
  std::uint64_t records_since_census_ = 0;
};

}  // namespace opscope
