#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "digest/digest.h"
#include "digest/tally.h"

namespace opscope {

// The digest of consecutive numbers of which few change at a time. It keeps a tally of each chunk, in a little over 1%
// of their memory, and reads only the chunks that have changed. The counts, the extremes and the checksum are those of
// compute_digest, and the rest is within the rounding of a double.
class ChunkedDigest {
 public:
  static constexpr std::int64_t kChunkBytes = 32 << 10;

  // At first all has changed. There must be some numbers, and they must not be complex.
  ChunkedDigest(DType dtype, std::int64_t count);

  // Counted from the first number. What lies outside the numbers is ignored.
  void note_change(std::int64_t first_byte, std::int64_t end_byte);

  Digest refresh(const void* data, ParallelFor parallel_for = nullptr);

 private:
  void scan_changed(const std::byte* data, ParallelFor parallel_for);

  DType dtype_;
  std::int64_t bytes_;
  std::vector<std::vector<digest::Tally>> levels_;  // of the chunks, then of ever larger groups of them, up to one
  std::vector<bool> has_changed_;
  std::vector<std::size_t> changed_;
};

}  // namespace opscope
