// The pseudo-random patterns of the sketch and the checksum, as docs/digest.md defines them. Traces store results that
// depend on every constant here, so none may change.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "digest/digest.h"

namespace opscope::digest {

// The numbers of one group share a shift and a word of signs, and fall into different buckets.
inline constexpr std::size_t kGroupSize = kSketchSize;

// The words of one line share a key, and have different weights.
inline constexpr std::size_t kLineWords = 16;
inline constexpr std::size_t kLineBytes = 4 * kLineWords;

inline constexpr std::uint32_t kMixFirst = 0x85EBCA6B;
inline constexpr std::uint32_t kMixSecond = 0xC2B2AE35;
inline constexpr std::uint32_t kShiftMultiplier = 0x9E3779B1;

// MurmurHash3's finaliser on the odd numbers: never zero, and distinct for any 2^31 consecutive arguments.
constexpr std::uint32_t key_of(std::uint64_t n) {
  auto x = static_cast<std::uint32_t>(2 * n + 1);
  x = (x ^ (x >> 16)) * kMixFirst;
  x = (x ^ (x >> 13)) * kMixSecond;
  return x ^ (x >> 16);
}

constexpr std::uint32_t shift_of(std::uint32_t key) { return (key * kShiftMultiplier) >> 27; }

// The first outputs of SplitMix64, made odd. Weights derived from the keys would let a line and a word trade places.
inline constexpr std::array<std::uint64_t, kLineWords> kWordWeights = [] {
  std::array<std::uint64_t, kLineWords> weights{};
  for (std::size_t word = 0; word < kLineWords; ++word) {
    std::uint64_t x = (word + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    weights[word] = (x ^ (x >> 31)) | 1;
  }
  return weights;
}();

}  // namespace opscope::digest
