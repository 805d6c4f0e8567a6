// The pseudo-random patterns of the sketch and the checksum, as docs/digest.md defines them. Traces store results that
// depend on every constant here, so none may change.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "digest/digest.h"
#include "opscope/device_digest.h"

namespace opscope::digest {

// The numbers of one group share a shift and a word of signs, and fall into different buckets.
inline constexpr std::size_t kGroupSize = kSketchSize;

// The words of one line share a key, and have different weights.
inline constexpr std::size_t kLineWords = device::kLineWords;
inline constexpr std::size_t kLineBytes = 4 * kLineWords;

using device::key_of;
using device::kMixFirst;
using device::kMixSecond;
using device::kShiftMultiplier;
using device::shift_of;

inline constexpr std::array<std::uint64_t, kLineWords> kWordWeights = [] {
  std::array<std::uint64_t, kLineWords> weights{};
  for (std::size_t word = 0; word < kLineWords; ++word) weights[word] = device::weight_of(word);
  return weights;
}();

}  // namespace opscope::digest
