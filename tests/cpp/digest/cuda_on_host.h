// CUDA's keywords and built-in functions for the host, as its manuals define them, and twins of intrinsics.cuh.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names
#define __device__
#define __shared__ static
#define OPSCOPE_UNROLL
#define OPSCOPE_KEEP_LOOP

namespace opscope::device {

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct Position {
  unsigned x = 0;
};
inline Position threadIdx;
inline Position blockIdx;

// The emulator defines these two.
void __syncthreads();
void note_load(const void* address, std::size_t bytes);

template <class Bits>
Bits __ldg(const Bits* address) {
  note_load(address, sizeof(Bits));
  Bits bits;
  std::memcpy(&bits, address, sizeof bits);
  return bits;
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline long long __double_as_longlong(double number) { return std::bit_cast<long long>(number); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(std::uint64_t{a} * b >> 32); }

inline std::uint64_t joined(unsigned low, unsigned high) { return std::uint64_t{high} << 32 | low; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>(joined(low, high) >> (shift & 31));
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>(joined(low, high) << std::min(shift, 32U) >> 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (unsigned byte = 0; byte < 4; ++byte) {
    result |= static_cast<unsigned>(joined(low, high) >> 8 * (selector >> 4 * byte & 7) & 0xFF) << 8 * byte;
  }
  return result;
}

// One thread runs at a time.
template <class Number>
void atomicAdd(Number* sum, Number term) {
  *sum += term;
}
inline void atomicMax(unsigned long long* most, unsigned long long number) { *most = std::max(*most, number); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

inline float widened(unsigned half, bool is_bfloat = false) {
  if (is_bfloat) return std::bit_cast<float>(half << 16);
  const auto exponent = static_cast<int>(half >> 10 & 31);
  const auto fraction = static_cast<float>(half & 1023);
  const float finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  const float magnitude = exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN;
  return (half & 0x8000) != 0 ? -magnitude : magnitude;
}

inline void widen_halves(unsigned pair, float& low, float& high) {
  low = widened(pair & 0xFFFF);
  high = widened(pair >> 16);
}

constexpr bool kComparesHalves = true;

inline unsigned choose_halves(unsigned a, unsigned b, bool is_bfloat, bool wants_greater) {
  unsigned result = 0;
  for (const unsigned mask : {0x0000FFFFU, 0xFFFF0000U}) {
    const float x = widened((a & mask) >> std::countr_zero(mask), is_bfloat);
    const float y = widened((b & mask) >> std::countr_zero(mask), is_bfloat);
    result |= (std::isnan(x) || (wants_greater ? y > x : y < x) ? b : a) & mask;
  }
  return result;
}

template <bool kIsBFloat>
unsigned lesser_halves(unsigned a, unsigned b) {
  return choose_halves(a, b, kIsBFloat, false);
}

template <bool kIsBFloat>
unsigned greater_halves(unsigned a, unsigned b) {
  return choose_halves(a, b, kIsBFloat, true);
}

}  // namespace opscope::device
