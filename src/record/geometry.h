#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <map>
#include <memory_resource>
#include <span>
#include <vector>

#include "opscope/adapter.h"
#include "trace/records.h"

namespace opscope {

// Everything about a tensor but where it starts, with what follows from that worked out once.
struct Geometry {
  LayoutId id = 0;  // 0 until it is written to the trace
  DType dtype = DType::kOther;
  const char* device = "";
  const char* special = "";
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;  // empty if it is no plain array
  std::span<const std::int64_t> dense_shape;

  bool is_plain = false;
  bool is_dense = false;  // it fills its extent
  bool is_empty = false;
  std::int64_t item_bytes = 1;
  std::int64_t extent_bytes = 0;
  // Two plain geometries that start at one address and share `sequence` have the same elements in the same order.
  // If they share `elements`, they have the same elements, each repeated equally often.
  std::uint32_t sequence = 0;
  std::uint32_t elements = 0;
};

// Where a tensor lies in its storage.
struct Footprint {
  const Geometry* geometry = nullptr;
  std::int64_t first_byte = 0;

  std::int64_t end_byte() const { return first_byte + geometry->extent_bytes; }
  bool operator==(const Footprint&) const = default;
};

// These err towards keeping a data-flow edge: overlap may be claimed wrongly, and cover denied wrongly.
bool may_overlap(const Footprint& a, const Footprint& b);
bool covers(const Footprint& outer, const Footprint& inner);

// Equal geometries get one address, which lasts as long as the table.
class GeometryTable {
 public:
  Geometry& intern(const adapter::Tensor& tensor);

 private:
  Geometry& add(const adapter::Tensor& tensor);
  std::span<const std::int64_t> keep(std::span<const std::int64_t> numbers);
  void derive(Geometry& geometry);
  std::uint32_t pattern_id(std::vector<std::int64_t> pattern);

  std::pmr::monotonic_buffer_resource arena_;  // keeps a geometry next to its sizes
  tsl::robin_map<std::uint64_t, Geometry*> by_hash_;
  std::map<std::vector<std::int64_t>, std::uint32_t> patterns_;
};

}  // namespace opscope
