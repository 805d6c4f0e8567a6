#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "digest/digest.h"

namespace opscope::digest {

struct Axis {
  std::int64_t size;
  std::int64_t stride;
};

// Maps a tensor's row-major positions to offsets, through as few axes as will do. The tensor must not be empty.
class Layout {
 public:
  // Axes of size 1 are dropped, so a count that fits 63 bits cannot need more.
  static constexpr std::size_t kMaxRank = 64;

  // Offsets in elements from the tensor's data pointer.
  static Layout in_memory(const StridedTensor& tensor);
  // Row-major indices in the tensor that this one is a shard of.
  static Layout in_global_tensor(const StridedTensor& shard);

  // The innermost axis comes first. Axes 0 and 1 can be read whatever the rank.
  const Axis& axis(std::size_t index) const { return axes_[index]; }
  std::size_t rank() const { return rank_; }

  bool is_dense() const { return rank_ <= 1 && axes_[0].stride == 1; }

  // Offsets rise by one within each stretch of this many positions.
  std::int64_t run_length() const { return axes_[0].stride == 1 ? axes_[0].size : 1; }

  std::int64_t offset_of(std::int64_t position) const;

 private:
  Layout() { axes_[0] = axes_[1] = {1, 1}; }
  void add_outer_axis(Axis outer);

  std::array<Axis, kMaxRank> axes_;
  std::size_t rank_ = 0;
  std::int64_t origin_ = 0;
};

}  // namespace opscope::digest
