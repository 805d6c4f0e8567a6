#pragma once

#include <cstddef>
#include <cstdint>

#include "digest/tally.h"
#include "opscope/dtype.h"

namespace opscope::digest {

// Sums are moved to the tally after each block. Cutting a scan in two at a multiple of this changes no bit.
inline constexpr std::size_t kBlockSize = 1024;

// Adds `count` densely stored numbers, whose logical indices start at `first`. The type is neither complex nor kOther.
void scan(DType dtype, const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally);

}  // namespace opscope::digest
