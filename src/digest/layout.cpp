#include "digest/layout.h"

namespace opscope::digest {

Layout Layout::in_memory(const StridedTensor& tensor) {
  Layout layout;
  for (std::size_t dim = tensor.shape.size(); dim-- > 0;) {
    layout.add_outer_axis({tensor.shape[dim], tensor.strides[dim]});
  }
  return layout;
}

Layout Layout::in_global_tensor(const StridedTensor& shard) {
  Layout layout;
  std::int64_t stride = 1;
  for (std::size_t dim = shard.shape.size(); dim-- > 0;) {
    layout.add_outer_axis({shard.shape[dim], stride});
    layout.origin_ += shard.global_offset[dim] * stride;
    stride *= shard.global_shape[dim];
  }
  return layout;
}

std::int64_t Layout::offset_of(std::int64_t position) const {
  std::int64_t offset = origin_;
  for (std::size_t index = 0; position != 0; ++index) {
    offset += position % axes_[index].size * axes_[index].stride;
    position /= axes_[index].size;
  }
  return offset;
}

void Layout::add_outer_axis(Axis outer) {
  if (outer.size == 1) return;
  if (rank_ > 0 && outer.stride == axes_[rank_ - 1].size * axes_[rank_ - 1].stride) {
    axes_[rank_ - 1].size *= outer.size;
  } else {
    axes_[rank_++] = outer;
  }
}

}  // namespace opscope::digest
