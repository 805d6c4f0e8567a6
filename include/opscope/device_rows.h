// A request for row sketches on a device; docs/digest.md has their definition.
#pragma once

#include <cstdint>

#include "opscope/dtype.h"

namespace opscope::device {

inline constexpr std::int64_t kRowSums = 16;
inline constexpr std::int64_t kMostRows = 16384;

// For the first `rows` vectors along the last axis of a tensor with a real floating type.
struct RowJob {
  const void* data;
  DType dtype;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint32_t rank;
  std::int64_t rows;  // from 1 to kMostRows
};

}  // namespace opscope::device
