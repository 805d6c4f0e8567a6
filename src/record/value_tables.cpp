// How the value tracker avoids reading all of a large table of which an op touches a few rows.
#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "record/value_tracker.h"

namespace opscope {
namespace {

// Of data in memory that no module owns. Reading this much takes about as long as a recording's start.
constexpr std::int64_t kMostBytesReadOnce = 256 << 20;

// Reading such memory may fetch it from a disk, and adds it to the process's own.
bool is_mapped_from_file(const void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    std::uintptr_t first = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    fields >> std::hex >> first >> dash >> end;
    if (first <= address && address < end) return line.find('/') != std::string::npos;
  }
  return false;
}

bool is_row_major(const Geometry& geometry) {
  std::int64_t stride = 1;
  for (std::size_t axis = geometry.shape.size(); axis-- > 0; stride *= geometry.shape[axis]) {
    if (geometry.shape[axis] != 1 && geometry.strides[axis] != stride) return false;
  }
  return !is_complex(geometry.dtype);
}

bool has_chunks_for(const Storage& storage, const Footprint& footprint) {
  return storage.table && storage.table->footprint.first_byte == footprint.first_byte &&
         storage.table->footprint.geometry->sequence == footprint.geometry->sequence;
}

void start_chunks(Storage& storage, const Footprint& footprint) {
  const Geometry& geometry = *footprint.geometry;
  if (has_chunks_for(storage, footprint) || !is_row_major(geometry)) return;
  storage.table = std::make_unique<Storage::Table>(
      Storage::Table{footprint, ChunkedDigest(geometry.dtype, geometry.extent_bytes / geometry.item_bytes)});
}

}  // namespace

LiveValue ValueTracker::read_table(const adapter::Tensor& table) {
  if (is_pending(table)) return read(table, DigestNeed::kStatistics);
  const LiveValue value = read(table, DigestNeed::kIdentity);
  Storage& storage = storage_of(table);
  if (value.digest_owner != 0) return value;
  if (!has_chunks_for(storage, value.footprint) && !is_worth_reading(storage, value.footprint)) {
    storage.is_unread = true;
    return value;
  }
  // It is being written slice by slice, as a replay buffer is.
  if (storage.writes.size() > 1) start_chunks(storage, value.footprint);
  return read(table, DigestNeed::kStatistics);
}

bool ValueTracker::is_worth_reading(const Storage& storage, const Footprint& footprint) {
  if (storage.is_unread) return false;
  // Then it costs no more than the op that has made it.
  const auto has_made_it = [&](const Write& write) {
    return write.computed_by != 0 && covers(write.footprint, footprint);
  };
  if (std::ranges::any_of(storage.writes, has_made_it)) return true;
  // By address, since a program may wrap the same array in a new tensor for each step.
  const void* const data = elements_in(storage, footprint).data;
  return (!storage.labels.empty() || footprint.geometry->extent_bytes <= kMostBytesReadOnce) &&
         tables_met_.insert(data).second && !is_mapped_from_file(data);
}

Digest ValueTracker::digest_table(const adapter::Tensor& table, std::span<const std::int64_t> rows) {
  Storage& storage = storage_of(table);
  const Footprint footprint = footprint_of(table);
  start_chunks(storage, footprint);
  if (has_chunks_for(storage, footprint)) {
    const std::int64_t row_bytes = footprint.geometry->extent_bytes / table.shape[0];
    for (const std::int64_t row : rows) storage.table->chunks.note_change(row * row_bytes, (row + 1) * row_bytes);
  } else {
    note_change(storage, footprint);
  }
  return digest_in(storage, footprint);
}

Digest ValueTracker::digest_in(Storage& storage, const Footprint& footprint) const {
  const StridedTensor elements = elements_in(storage, footprint);
  return has_chunks_for(storage, footprint) ? storage.table->chunks.refresh(elements.data, framework_.parallel_for)
                                            : compute_digest(elements, framework_.parallel_for);
}

void ValueTracker::note_change(Storage& storage, const Footprint& footprint) {
  if (!storage.table) return;
  const Footprint whole = storage.table->footprint;
  if (covers(footprint, whole)) {
    storage.table.reset();
  } else {
    storage.table->chunks.note_change(footprint.first_byte - whole.first_byte, footprint.end_byte() - whole.first_byte);
  }
}

}  // namespace opscope
