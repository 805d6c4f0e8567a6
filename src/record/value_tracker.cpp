#include "record/value_tracker.h"

#include <algorithm>
#include <ranges>

#include "trace/digest_codec.h"

namespace opscope {
namespace {

// Per storage. Forgetting a live value costs a second digest, and merging writes makes their edges less exact.
constexpr std::size_t kMostLiveValues = 256;
constexpr std::size_t kMostWrites = 256;

bool is_readable(const adapter::Tensor& tensor) {
  return tensor.memory != nullptr && tensor.strides != nullptr && tensor.dtype != DType::kOther;
}

void take_statistics(LiveValue& value, const Digest& digest) {
  value.is_awaited = false;
  value.owner_checksum = digest.checksum;
  value.has_nan = digest.nan != 0;
  value.has_inf = digest.pos_inf + digest.neg_inf != 0;
  value.rms = static_cast<float>(digest.rms);
}

void take_digest(LiveValue& value, const Digest& digest) {
  value.digest_owner = value.id;
  value.owner_footprint = value.footprint;
  value.rearranged = false;
  take_statistics(value, digest);
}

DigestRef borrowed(const LiveValue& value) { return {.lender = value.digest_owner, .rearranged = value.rearranged}; }

bool same_elements(const Footprint& a, const Footprint& b) {
  return a.first_byte == b.first_byte && a.geometry->elements != 0 && a.geometry->elements == b.geometry->elements;
}

Value describe(const LiveValue& value, StorageId storage, const adapter::Tensor& tensor) {
  return {.id = value.id,
          .storage = storage,
          .first_byte = static_cast<std::uint64_t>(value.footprint.first_byte),
          .layout = value.footprint.geometry->id,
          .requires_grad = tensor.requires_grad};
}

}  // namespace

std::optional<StridedTensor> elements_of(const adapter::Tensor& tensor) {
  return tensor.is_on_device ? std::nullopt : elements_anywhere(tensor);
}

std::optional<StridedTensor> elements_anywhere(const adapter::Tensor& tensor) {
  if (!is_readable(tensor)) return std::nullopt;
  const auto item_bytes = static_cast<std::int64_t>(traits(tensor.dtype).bytes);
  return StridedTensor{static_cast<const char*>(tensor.memory) + tensor.offset * item_bytes,
                       tensor.dtype,
                       {tensor.shape, tensor.rank},
                       {tensor.strides, tensor.rank}};
}

std::optional<Digest> digest_tensor(const adapter::Tensor& tensor, const adapter::Framework& framework) {
  const auto elements = elements_of(tensor);
  if (!elements) return std::nullopt;
  return compute_digest(*elements, framework.parallel_for);
}

LiveValue ValueTracker::read(const adapter::Tensor& tensor, DigestNeed need) {
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  LiveValue* value = find_live(storage, footprint, tensor.identity);
  if (value == nullptr) value = &add_view(storage, footprint, tensor, 0);
  const bool lacks_digest = value->digest_owner == 0 || (need == DigestNeed::kOwnOrder && value->rearranged);
  if (need != DigestNeed::kIdentity && lacks_digest && is_readable(tensor)) digest_late(storage, *value, need);
  if (storage.history.awaits_collective && need != DigestNeed::kIdentity) complete_writes(storage, footprint);
  return *value;
}

LiveValue ValueTracker::peek(const adapter::Tensor& tensor, DigestNeed need) {
  return read(tensor, is_pending(tensor) ? DigestNeed::kIdentity : need);
}

bool ValueTracker::is_pending(const adapter::Tensor& tensor) {
  const Storage* const storage = storages_.find(tensor.storage);
  return storage != nullptr && storage->history.awaits_collective &&
         std::ranges::any_of(storage->writes, [&, footprint = footprint_of(tensor)](const Write& write) {
           return write.is_pending && may_overlap(write.footprint, footprint);
         });
}

// Other parts of the storage, such as the next bucket of gradients, may still be on their way.
void ValueTracker::complete_writes(Storage& storage, const Footprint& footprint) {
  for (Write& write : storage.writes) write.is_pending &= !may_overlap(write.footprint, footprint);
  storage.history.awaits_collective = std::ranges::any_of(storage.writes, &Write::is_pending);
}

std::optional<LiveValue> ValueTracker::find(const adapter::Tensor& tensor) {
  Storage* const storage = storages_.find(tensor.storage);
  const LiveValue* const value =
      storage != nullptr ? find_live(*storage, footprint_of(tensor), tensor.identity) : nullptr;
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

LiveValue ValueTracker::view(const adapter::Tensor& tensor, OpId op) {
  return add_view(storage_of(tensor), footprint_of(tensor), tensor, op);
}

LiveValue ValueTracker::write(const adapter::Tensor& tensor, const Writer& writer,
                              const std::optional<Digest>& digest) {
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  overwrite(storage, footprint);
  if (!writer.is_in_chunks) note_change(storage, footprint);
  const bool is_computed = writer.origin == Origin::kComputed || writer.origin == Origin::kUnverified;
  if (writer.origin == Origin::kComputed) {
    storage.history.last_write = writer.op;
    storage.history.last_write_phase = writer.phase;
    storage.history.awaits_collective |= writer.is_pending;
  }
  if (storage.writes.size() >= kMostWrites) merge_old_writes(storage);

  LiveValue& value = add_live(storage, footprint, tensor);
  storage.writes.push_back({footprint, value.id, is_computed ? writer.op : 0, writer.origin == Origin::kUninitialized,
                            writer.is_pending, writer.origin == Origin::kOutside ? writer.op : 0});
  Value record = describe(value, storage.id, tensor);
  record.op = writer.op;
  record.origin = writer.origin;
  record.sources = {&writer.source, writer.source != 0 ? 1U : 0U};
  std::optional<EncodedDigest> encoded;
  if (digest) {
    take_digest(value, *digest);
    storage.is_unread &= storage.writes.size() > 1;
    if (!storage.parameters.empty()) keep_digest(storage, footprint, digest);
    record.digest.encoded = encoded.emplace(*digest).bytes();
  }
  writer_.add(record);
  return value;
}

void ValueTracker::forget(const adapter::Tensor& tensor) {
  if (storages_.find(tensor.storage) == nullptr) return;
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  overwrite(storage, footprint);
  note_change(storage, footprint);
}

bool ValueTracker::is_computed_after(const adapter::Tensor& tensor, OpId op) {
  const Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  return std::ranges::any_of(storage.writes, [&](const Write& write) {
    return write.computed_by > op && may_overlap(write.footprint, footprint);
  });
}

ValueId ValueTracker::add_shard(const adapter::Tensor& tensor, ValueId local, const Shard& shard) {
  auto elements = elements_anywhere(tensor);
  if (!elements || shard.global_shape.size() != tensor.rank) return local;
  for (std::size_t axis = 0; axis < tensor.rank; ++axis) {
    if (shard.global_offset[axis] < 0 || shard.global_offset[axis] + tensor.shape[axis] > shard.global_shape[axis])
      return local;
  }
  elements->global_shape = shard.global_shape;
  elements->global_offset = shard.global_offset;
  const Footprint footprint = footprint_of(tensor);
  Value record = describe({.id = ++last_value_, .footprint = footprint}, storage_of(tensor).id, tensor);
  record.layout = symbols_.shard_layout(*footprint.geometry, shard);
  record.origin = Origin::kView;
  record.sources = {&local, 1};
  std::optional<EncodedDigest> encoded;
  if (!tensor.is_on_device)
    record.digest.encoded = encoded.emplace(compute_digest(*elements, framework_.parallel_for)).bytes();
  writer_.add(record);
  if (tensor.is_on_device) start_on_device(*elements, tensor.device, record.id, {});
  return record.id;
}

ValueTracker::Naming ValueTracker::naming(const adapter::Tensor& tensor) const {
  const Storage* const storage = storages_.find(tensor.storage);
  if (storage == nullptr) return {};
  const std::uint64_t first_byte = static_cast<std::uint64_t>(tensor.offset) * traits(tensor.dtype).bytes;
  const auto label = std::ranges::find(storage->labels, first_byte, &Label::first_byte);
  if (label == storage->labels.end()) return {};
  const auto shard = label->placement == 0 ? shards_.end() : shards_.find({storage->id, first_byte});
  return {label->name, shard == shards_.end() ? nullptr : &shard->second};
}

void ValueTracker::label(const adapter::Tensor& tensor, Label label, std::optional<Shard> shard) {
  if (tensor.storage == nullptr) return;
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  label.storage = storage.id;
  label.first_byte = static_cast<std::uint64_t>(footprint.first_byte);
  label.end_byte = static_cast<std::uint64_t>(footprint.end_byte());
  if (shard) shards_[{storage.id, label.first_byte}] = std::move(*shard);
  const auto known = std::ranges::find(storage.labels, label.first_byte, &Label::first_byte);
  if (known == storage.labels.end()) {
    storage.labels.push_back(label);
  } else if (known->name == 0 && label.name != 0) {
    *known = label;
  } else if (known->owner == 0 && label.owner != 0) {
    // State can be made before any recorded step has shown the model.
    known->owner = label.owner;
    label = *known;
  } else {
    return;
  }
  storage.history.is_trained |= label.role != Role::kBuffer;
  storage.history.contents = Contents::kWeights;
  writer_.add(label);
}

StorageHistory ValueTracker::history(const adapter::Tensor& tensor) const {
  const Storage* const storage = storages_.find(tensor.storage);
  return storage == nullptr ? StorageHistory{} : storage->history;
}

Contents ValueTracker::note_contents(const adapter::Tensor& tensor, Contents contents) {
  Storage* const storage = storages_.find(tensor.storage);
  if (storage == nullptr) return Contents::kOther;
  if (storage->labels.empty()) storage->history.contents = std::max(storage->history.contents, contents);
  return storage->history.contents;
}

Storage& ValueTracker::storage_of(const adapter::Tensor& tensor) {
  if (tensor.storage == nullptr) return nowhere_ = Storage{};
  Storage* const found = storages_.find(tensor.storage);
  Storage& storage = found != nullptr ? *found : storages_.add(tensor.storage);
  const bool has_other_memory = tensor.memory != nullptr && tensor.memory != storage.memory;
  storage.handle = tensor.storage;
  if (found == nullptr || has_other_memory) {
    storages_.new_storages().push_back({tensor.storage, storage.id, tensor.memory, tensor.device,
                                        tensor.access == Access::kOverwrite, found != nullptr});
  }
  if (has_other_memory) {
    // Resized or moved, and perhaps filled anew.
    if (storage.memory != nullptr) storage.live.clear();
    storage.table.reset();
    storage.memory = tensor.memory;
    storage.is_on_device = tensor.is_on_device;
  }
  return storage;
}

Footprint ValueTracker::footprint_of(const adapter::Tensor& tensor) {
  const Geometry& geometry = symbols_.geometry(tensor);
  return {&geometry, geometry.is_plain ? tensor.offset * geometry.item_bytes : 0};
}

// Tensors that show the same memory in the same way are told apart by identity, which keeps their own edges.
LiveValue* ValueTracker::find_live(Storage& storage, const Footprint& footprint, const void* identity) {
  LiveValue* latest = nullptr;
  for (LiveValue& value : storage.live | std::views::reverse) {
    if (value.footprint != footprint) continue;
    if (value.identity == identity) return &value;
    if (latest == nullptr) latest = &value;
  }
  return latest;
}

LiveValue& ValueTracker::add_live(Storage& storage, const Footprint& footprint, const adapter::Tensor& tensor) {
  // The first stays, because it is usually the whole storage and the costliest to digest again.
  if (storage.live.size() >= kMostLiveValues) {
    storage.live.erase(storage.live.begin() + 1, storage.live.begin() + kMostLiveValues / 2);
  }
  return storage.live.emplace_back(LiveValue{.id = ++last_value_, .footprint = footprint, .identity = tensor.identity});
}

LiveValue& ValueTracker::add_view(Storage& storage, const Footprint& footprint, const adapter::Tensor& tensor,
                                  OpId op) {
  sources_.clear();
  for (const Write& write : storage.writes | std::views::reverse) {
    if (!may_overlap(write.footprint, footprint)) continue;
    sources_.push_back(write.value);
    if (covers(write.footprint, footprint)) break;
  }
  if (sources_.empty() && storage.writes.size() >= kMostWrites) merge_old_writes(storage);

  LiveValue& value = add_live(storage, footprint, tensor);
  if (sources_.empty()) storage.writes.push_back({footprint, value.id, 0});
  Value record = describe(value, storage.id, tensor);
  record.op = op;
  record.origin = sources_.empty() ? Origin::kOutside : Origin::kView;
  record.sources = sources_;
  if (borrow_digest(storage, value, DigestNeed::kStatistics)) record.digest = borrowed(value);
  writer_.add(record);
  return value;
}

// Replaces the older half by one value that spans them all and has them as its sources.
void ValueTracker::merge_old_writes(Storage& storage) {
  const std::span old = std::span(storage.writes).first(kMostWrites / 2);
  std::vector<ValueId> sources;
  std::int64_t first_byte = old.front().footprint.first_byte;
  std::int64_t end_byte = 0;
  for (const Write& write : old | std::views::reverse) {
    sources.push_back(write.value);
    first_byte = std::min(first_byte, write.footprint.first_byte);
    end_byte = std::max(end_byte, write.footprint.end_byte());
  }
  const std::int64_t size = end_byte - first_byte;
  const std::int64_t stride = 1;
  const Footprint span{&symbols_.geometry({.shape = &size, .strides = &stride, .rank = 1}), first_byte};
  writer_.add(Value{.id = ++last_value_,
                    .storage = storage.id,
                    .first_byte = static_cast<std::uint64_t>(first_byte),
                    .layout = span.geometry->id,
                    .origin = Origin::kView,
                    .sources = sources});
  storage.writes.erase(storage.writes.begin() + 1, storage.writes.begin() + kMostWrites / 2);
  storage.writes.front() = {span, last_value_, 0};
}

void ValueTracker::overwrite(Storage& storage, const Footprint& footprint) {
  std::erase_if(storage.live, [&](const LiveValue& value) {
    return value.footprint == footprint || may_overlap(value.footprint, footprint);
  });
  std::erase_if(storage.writes, [&](const Write& write) { return covers(footprint, write.footprint); });
}

bool ValueTracker::borrow_digest(Storage& storage, LiveValue& value, DigestNeed need) {
  const LiveValue* lender = nullptr;
  for (const LiveValue& other : storage.live) {
    if (other.digest_owner == 0 || !same_elements(other.footprint, value.footprint)) continue;
    const bool same_order = other.owner_footprint.geometry->sequence == value.footprint.geometry->sequence;
    if (same_order || (lender == nullptr && need != DigestNeed::kOwnOrder)) lender = &other;
    if (same_order) break;
  }
  if (lender == nullptr) return false;
  const LiveValue own = value;
  value = *lender;
  value.id = own.id;
  value.footprint = own.footprint;
  value.identity = own.identity;
  value.rearranged = value.owner_footprint.geometry->sequence != value.footprint.geometry->sequence;
  return true;
}

void ValueTracker::digest_late(Storage& storage, LiveValue& value, DigestNeed need) {
  if (!borrow_digest(storage, value, need)) {
    // A weight that is only ever read transposed is still digested as it is stored: quicker, and comparable by name.
    const auto first = std::ranges::find_if(
        storage.live, [&](const LiveValue& other) { return same_elements(other.footprint, value.footprint); });
    LiveValue& owner = need == DigestNeed::kOwnOrder || first == storage.live.end() ? value : *first;
    compute_late(storage, owner);
    if (&owner == &value || !borrow_digest(storage, value, need)) return;
  }
  writer_.add(LateDigest{value.id, borrowed(value)});
}

void ValueTracker::compute_late(Storage& storage, LiveValue& value) {
  const StridedTensor elements = elements_in(storage, value.footprint);
  if (storage.is_on_device && !value.footprint.geometry->is_empty) {
    // Others can borrow it before it has arrived.
    const SharedDigest kept = keep_digest(storage, value.footprint, std::nullopt);
    if (!start_on_device(elements, value.footprint.geometry->device, value.id, storage, kept)) return;
    take_digest(value, {});
    value.is_awaited = true;
    return;
  }
  const Digest digest = digest_in(storage, value.footprint);
  take_digest(value, digest);
  if (!storage.parameters.empty()) keep_digest(storage, value.footprint, digest);
  writer_.add(LateDigest{value.id, {.encoded = EncodedDigest(digest).bytes()}});
}

bool ValueTracker::start_on_device(const StridedTensor& elements, const char* device, ValueId value,
                                   const Storage& storage, const SharedDigest& kept) {
  const auto receive = [this, value, kept, handle = storage.handle, history = storage.history](const Digest& digest) {
    if (kept) *kept = digest;
    writer_.add(LateDigest{value, {.encoded = EncodedDigest(digest).bytes()}});
    take_late_digest(handle, value, digest);
    if (digest.nonfinite() != 0) on_late_nonfinite_(digest, history);
  };
  return devices_.start(elements, device, receive, DeviceQueue::Turn::kAnyTime);
}

void ValueTracker::take_late_digest(void* storage, ValueId value, const Digest& digest) {
  if (const auto wanted = wanted_digests_.find(value); wanted != wanted_digests_.end()) *wanted->second = digest;
  Storage* const found = storages_.find(storage);
  for (LiveValue& live : found != nullptr ? std::span(found->live) : std::span<LiveValue>()) {
    if (live.digest_owner == value) take_statistics(live, digest);
  }
}

void ValueTracker::when_digested(const LiveValue& value, std::function<void(const LiveValue&)> take) {
  if (!value.is_awaited) {
    devices_.in_turn([value, take = std::move(take)] { take(value); });
    return;
  }
  auto& wanted = wanted_digests_[value.digest_owner];
  if (!wanted) wanted = std::make_shared<std::optional<Digest>>();
  devices_.in_turn([this, value, digest = wanted, take = std::move(take)] {
    wanted_digests_.erase(value.digest_owner);
    LiveValue arrived = value;
    if (*digest) take_statistics(arrived, **digest);
    take(arrived);
  });
}

StridedTensor ValueTracker::elements_in(const Storage& storage, const Footprint& footprint) {
  const Geometry& geometry = *footprint.geometry;
  return {static_cast<const char*>(storage.memory) + footprint.first_byte, geometry.dtype, geometry.shape,
          geometry.strides};
}

}  // namespace opscope
