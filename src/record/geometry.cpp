#include "record/geometry.h"

#include <algorithm>

#include "base/hashing.h"

namespace opscope {
namespace {

constexpr std::int64_t kWholeStorage = std::int64_t{1} << 60;

struct Dimension {
  std::int64_t size;
  std::int64_t stride;
};

// Joins neighbours that one stride can walk, and returns size, stride, size, stride...
std::vector<std::int64_t> coalesce(const std::vector<Dimension>& dimensions) {
  std::vector<std::int64_t> pattern;
  for (const auto [size, stride] : dimensions) {
    if (!pattern.empty() && pattern.back() == size * stride) {
      pattern[pattern.size() - 2] *= size;
      pattern.back() = stride;
    } else {
      pattern.insert(pattern.end(), {size, stride});
    }
  }
  return pattern;
}

// How many bytes the footprint spans once every whole multiple of `period` is taken out of its addresses.
std::int64_t extent_within(const Footprint& footprint, std::int64_t period) {
  const Geometry& geometry = *footprint.geometry;
  std::int64_t extent = geometry.item_bytes;
  for (std::size_t i = 0; i < geometry.strides.size(); ++i) {
    const std::int64_t stride = geometry.strides[i] * geometry.item_bytes;
    if (stride % period != 0) extent += (geometry.shape[i] - 1) * stride;
  }
  return extent;
}

// Two columns of a matrix lie between each other's elements, but never at the same place in a row.
bool interleave(const Footprint& a, const Footprint& b) {
  return std::ranges::any_of(a.geometry->strides, [&](std::int64_t stride) {
    const std::int64_t period = stride * a.geometry->item_bytes;
    if (period <= 0) return false;
    const std::int64_t gap = ((b.first_byte - a.first_byte) % period + period) % period;
    return extent_within(a, period) <= gap && gap + extent_within(b, period) <= period;
  });
}

std::uint64_t hash_of(const adapter::Tensor& tensor) {
  std::uint64_t hash = mix_hash(static_cast<std::uint64_t>(tensor.dtype), tensor.rank << 8);
  for (std::uint32_t i = 0; i < tensor.rank; ++i) {
    const auto stride = static_cast<std::uint64_t>(tensor.strides != nullptr ? tensor.strides[i] : 0);
    hash = mix_hash(hash, static_cast<std::uint64_t>(tensor.shape[i]) + (stride << 24));
  }
  return hash;
}

bool describes(const Geometry& geometry, const adapter::Tensor& tensor) {
  bool is_same = geometry.dtype == tensor.dtype && geometry.device == tensor.device &&
                 geometry.special == tensor.special && geometry.is_plain == (tensor.strides != nullptr) &&
                 geometry.shape.size() == tensor.rank &&
                 std::ranges::equal(geometry.dense_shape, std::span(tensor.dense_shape, tensor.dense_rank));
  for (std::uint32_t i = 0; is_same && i < tensor.rank; ++i) {
    is_same =
        geometry.shape[i] == tensor.shape[i] && (tensor.strides == nullptr || geometry.strides[i] == tensor.strides[i]);
  }
  return is_same;
}

std::span<const std::int64_t> strides_of(const adapter::Tensor& tensor) {
  return {tensor.strides, tensor.strides == nullptr ? 0 : tensor.rank};
}

}  // namespace

bool may_overlap(const Footprint& a, const Footprint& b) {
  if (a.geometry->is_empty || b.geometry->is_empty) return false;
  if (a.end_byte() <= b.first_byte || b.end_byte() <= a.first_byte) return false;
  if (!a.geometry->is_plain || !b.geometry->is_plain || a.first_byte == b.first_byte) return true;
  return !interleave(a, b) && !interleave(b, a);
}

bool covers(const Footprint& outer, const Footprint& inner) {
  if (outer == inner || inner.geometry->is_empty) return true;
  if (!outer.geometry->is_plain) return false;
  if (outer.first_byte == inner.first_byte && outer.geometry->elements == inner.geometry->elements) return true;
  return outer.geometry->is_dense && outer.first_byte <= inner.first_byte && inner.end_byte() <= outer.end_byte();
}

Geometry& GeometryTable::intern(const adapter::Tensor& tensor) {
  // Of two geometries with one hash, the later takes the next.
  for (std::uint64_t hash = hash_of(tensor);; ++hash) {
    const auto entry = by_hash_.find(hash);
    if (entry == by_hash_.end()) return *by_hash_.emplace(hash, &add(tensor)).first->second;
    if (describes(*entry->second, tensor)) return *entry->second;
  }
}

Geometry& GeometryTable::add(const adapter::Tensor& tensor) {
  void* const memory = arena_.allocate(sizeof(Geometry), alignof(Geometry));
  Geometry& geometry = *new (memory) Geometry{.dtype = tensor.dtype,
                                              .device = tensor.device,
                                              .special = tensor.special,
                                              .shape = keep({tensor.shape, tensor.rank}),
                                              .strides = keep(strides_of(tensor)),
                                              .dense_shape = keep({tensor.dense_shape, tensor.dense_rank}),
                                              .is_plain = tensor.strides != nullptr};
  derive(geometry);
  return geometry;
}

std::span<const std::int64_t> GeometryTable::keep(std::span<const std::int64_t> numbers) {
  auto* const copy = static_cast<std::int64_t*>(arena_.allocate(numbers.size_bytes(), alignof(std::int64_t)));
  std::ranges::copy(numbers, copy);
  return {copy, numbers.size()};
}

void GeometryTable::derive(Geometry& geometry) {
  if (!geometry.is_plain) {
    geometry.extent_bytes = kWholeStorage;
    return;
  }
  geometry.item_bytes = static_cast<std::int64_t>(traits(geometry.dtype).bytes);
  geometry.is_empty = std::ranges::count(geometry.shape, 0) != 0;
  if (geometry.is_empty) return;

  std::vector<Dimension> dimensions;
  std::int64_t extent = 1;
  for (std::size_t i = 0; i < geometry.shape.size(); ++i) {
    if (geometry.shape[i] == 1) continue;
    dimensions.push_back({geometry.shape[i], geometry.strides[i]});
    extent += (geometry.shape[i] - 1) * geometry.strides[i];
  }
  geometry.extent_bytes = extent * geometry.item_bytes;
  const auto with_dtype = [&](std::vector<std::int64_t> pattern) {
    pattern.push_back(static_cast<std::int64_t>(geometry.dtype));
    return pattern_id(std::move(pattern));
  };
  geometry.sequence = with_dtype(coalesce(dimensions));

  std::erase_if(dimensions, [](Dimension dimension) { return dimension.stride == 0; });
  std::ranges::sort(dimensions, std::greater{}, &Dimension::stride);
  const auto in_memory_order = coalesce(dimensions);
  geometry.is_dense = in_memory_order.empty() || (in_memory_order.size() == 2 && in_memory_order.back() == 1);
  geometry.elements = with_dtype(in_memory_order);
}

std::uint32_t GeometryTable::pattern_id(std::vector<std::int64_t> pattern) {
  return patterns_.try_emplace(std::move(pattern), patterns_.size() + 1).first->second;
}

}  // namespace opscope
