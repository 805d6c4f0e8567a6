#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>

#include "digest/digest.h"

namespace opscope::digest {

// Zero where the result would be subnormal.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(std::max(exponent + 1023, 0)) << 52);
}

// The floor of log2, held within the range where both 2^e and 2^-e are normal.
constexpr int exponent_of(double magnitude) {
  return std::clamp(static_cast<int>((std::bit_cast<std::uint64_t>(magnitude) >> 52) & 0x7FF) - 1023, -1022, 1022);
}

// A digest in the making, in a form that adds up.
struct Tally {
  // The sketch and the sum are in units of 2^exponent, the squares in units of its square.
  alignas(64) std::array<double, kSketchSize> sketch{};
  double sum = 0;
  double squares = 0;
  int exponent = 0;

  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();

  std::uint64_t count = 0;
  std::uint64_t nan = 0;
  std::uint64_t pos_inf = 0;
  std::uint64_t neg_inf = 0;
  std::uint64_t zero = 0;
  std::uint64_t checksum = 0;

  // The last block was unfit for the fast path, so the next one probably is too.
  bool wary = false;

  // Makes room for sums in units of 2^incoming, not all zero, and returns the factor that converts them.
  double admit(int incoming) {
    if (squares == 0) {
      exponent = incoming;
    } else if (incoming > exponent) {
      raise_exponent(incoming);
    }
    return power_of_two(incoming - exponent);
  }

  // For the numbers, from logical index `first` on, that make up part of one group. Leaves count and checksum alone.
  template <typename Real>
  void add_few(std::span<const Real> numbers, std::uint64_t first);

  void raise_exponent(int raised);
  void add(const Tally& other);

  Digest to_digest() const;
  static Tally from_digest(const Digest& digest);
};

}  // namespace opscope::digest
