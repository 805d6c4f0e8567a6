// How the value tracker finds the writes that no op has reported.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "record/value_tracker.h"

namespace opscope {
namespace {

std::int64_t bytes_of(const Geometry& geometry) {
  return std::accumulate(geometry.shape.begin(), geometry.shape.end(), geometry.item_bytes, std::multiplies());
}

// As a constant in the code is.
bool is_number(const adapter::Tensor& tensor) {
  return std::all_of(tensor.shape, tensor.shape + tensor.rank, [](std::int64_t size) { return size == 1; });
}

// Another part of the same storage.
adapter::Tensor tensor_at(adapter::Tensor tensor, const Footprint& footprint) {
  const Geometry& geometry = *footprint.geometry;
  if (!geometry.strides.empty()) tensor.strides = geometry.strides.data();
  tensor.shape = geometry.shape.data();
  tensor.rank = static_cast<std::uint32_t>(geometry.shape.size());
  tensor.dtype = geometry.dtype;
  tensor.offset = footprint.first_byte / geometry.item_bytes;
  tensor.identity = nullptr;
  return tensor;
}

}  // namespace

ValueTracker::Blank ValueTracker::blankness(const adapter::Tensor& tensor) {
  if (storages_.find(tensor.storage) == nullptr || tensor.strides == nullptr) return Blank::kNo;
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  const LiveValue* const live = find_live(storage, footprint, tensor.identity);
  // A parameter may have been filled through NumPy or a file.
  if (!storage.labels.empty() || footprint.geometry->is_empty || (live != nullptr && live->digest_owner != 0))
    return Blank::kNo;
  std::int64_t written = 0;
  for (const Write& write : storage.writes | std::views::reverse) {
    if (!may_overlap(write.footprint, footprint)) continue;
    if (write.is_blank) return written == 0 ? Blank::kWholly : Blank::kPartly;
    written += bytes_of(*write.footprint.geometry);
    if (written >= bytes_of(*footprint.geometry)) break;
  }
  return Blank::kNo;
}

void ValueTracker::add_rewrite(const adapter::Tensor& tensor, OpId since, std::vector<Rewrite>& rewrites,
                               bool is_result) {
  if (tensor.memory == nullptr || tensor.strides == nullptr || tensor.dense_rank != 0 || is_pending(tensor)) return;
  Rewrite rewrite{.tensor = tensor};
  const LiveValue* known = nullptr;
  const bool is_imported = (is_result || !is_number(tensor)) && is_imported_after(tensor, since);
  if (const Blank blank = blankness(tensor); blank == Blank::kPartly) {
    rewrite.before = read(tensor, DigestNeed::kIdentity).id;
  } else if (blank == Blank::kNo && !is_imported) {
    known = digested_value(tensor, since);
    if (known == nullptr && (!is_result || is_computed_after(tensor, since) || naming(tensor).name != 0)) return;
  }
  if (footprint_of(tensor).geometry->is_empty) return;
  if (known != nullptr) {
    const Footprint place = known->rearranged ? known->owner_footprint : known->footprint;
    if (place != footprint_of(tensor)) rewrite.tensor = tensor_at(tensor, place);
    rewrite.before = known->rearranged ? known->digest_owner : known->id;
    rewrite.is_certain = !tensor.is_on_device;
  }
  const auto is_same = [&](const Rewrite& other) {
    return other.tensor.storage == tensor.storage && covers(footprint_of(other.tensor), footprint_of(rewrite.tensor));
  };
  if (std::ranges::any_of(rewrites, is_same)) return;
  const auto now = known != nullptr ? digest_tensor(rewrite.tensor, framework_) : std::nullopt;
  if (!now || now->checksum != known->owner_checksum) rewrites.push_back(rewrite);
}

bool ValueTracker::is_imported_after(const adapter::Tensor& tensor, OpId op) {
  const Storage* const storage = storages_.find(tensor.storage);
  return storage != nullptr && !storage->writes.empty() && storage->writes.back().imported_by > op;
}

// The tensor's own value, or else the whole of which it is a part. One from before the op `since` must not be much
// larger, since it may be a buffer of all the weights.
const LiveValue* ValueTracker::digested_value(const adapter::Tensor& tensor, OpId since) {
  if (storages_.find(tensor.storage) == nullptr) return nullptr;
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  const LiveValue* const own = find_live(storage, footprint, tensor.identity);
  if (own != nullptr && own->digest_owner != 0) return own;
  for (const Write& write : storage.writes | std::views::reverse) {
    const bool is_small = bytes_of(*write.footprint.geometry) <= 16 * bytes_of(*footprint.geometry);
    if ((write.computed_by <= since && !is_small) || !may_overlap(write.footprint, footprint)) continue;
    const auto whole = std::ranges::find(storage.live, write.value, &LiveValue::id);
    if (whole != storage.live.end() && whole->digest_owner != 0) return &*whole;
  }
  return nullptr;
}

LiveValue ValueTracker::read_again(const adapter::Tensor& tensor) {
  const LiveValue known = read(tensor, DigestNeed::kStatistics);
  if (known.digest_owner == 0 || !elements_of(tensor)) return known;
  if (compute_digest(elements_in(storage_of(tensor), known.owner_footprint), framework_.parallel_for).checksum ==
      known.owner_checksum)
    return known;
  return write(tensor, {.origin = Origin::kOutside}, digest_tensor(tensor, framework_));
}

}  // namespace opscope
