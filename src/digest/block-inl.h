// Adds one block to a tally: by a single pass if its numbers are ordinary, and otherwise with care.
#if defined(OPSCOPE_DIGEST_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_BLOCK_INL_H
#undef OPSCOPE_DIGEST_BLOCK_INL_H
#else
#define OPSCOPE_DIGEST_BLOCK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <limits>

#include "digest/decode-inl.h"
#include "digest/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

// If a block's largest magnitude is between these powers of two, its squares cannot overflow a float, and those that
// underflow do not matter.
inline constexpr int kLowestOrdinaryExponent = -38;
inline constexpr int kHighestOrdinaryExponent = 48;
inline constexpr double kLeastOrdinarySquares = power_of_two(2 * kLowestOrdinaryExponent);
inline constexpr double kMostOrdinarySquares = power_of_two(2 * kHighestOrdinaryExponent + 2) * kBlockSize;

template <typename T>
struct Screening {
  T min;
  T max;
  std::uint64_t nonfinite;
  std::uint64_t pos_inf;
  std::uint64_t neg_inf;
  std::uint64_t zero;
};

// Classifies the numbers, and copies them with zeros in place of NaN and Inf.
template <typename Format, typename T = typename Format::Real>
HWY_NOINLINE Screening<T> screen(const typename Format::Stored* data, std::size_t count, T* cleaned) {
  const Tag<T> d;
  const Tag<Bits<T>> di;
  const auto inf = hn::Inf(d);
  const auto minus_inf = hn::Neg(inf);
  auto min = inf;
  auto max = minus_inf;
  Counter<T> finite;
  Counter<T> pos_inf;
  Counter<T> neg_inf;
  Counter<T> nonzero;
  for (std::size_t i = 0; i < count; i += kLanes<T>) {
    const auto x = Format::load(data + i);
    const auto bits = hn::BitCast(di, x);
    const auto is_finite = hn::Lt(magnitude_of<T>(bits), hn::BitCast(di, inf));
    finite.count(is_finite);
    pos_inf.count(hn::Eq(bits, hn::BitCast(di, inf)));
    neg_inf.count(hn::Eq(bits, hn::BitCast(di, minus_inf)));
    nonzero.count_nonzero(bits);
    const auto keep = hn::RebindMask(d, is_finite);
    min = hn::Min(min, hn::IfThenElse(keep, x, inf));
    max = hn::Max(max, hn::IfThenElse(keep, x, minus_inf));
    hn::Store(hn::IfThenElseZero(keep, x), d, cleaned + i);
  }
  return {.min = hn::GetLane(hn::MinOfLanes(d, min)),
          .max = hn::GetLane(hn::MaxOfLanes(d, max)),
          .nonfinite = count - finite.total(),
          .pos_inf = pos_inf.total(),
          .neg_inf = neg_inf.total(),
          .zero = count - nonzero.total()};
}

template <typename T>
HWY_NOINLINE void add_screened(const Screening<T>& found, T* cleaned, std::uint64_t first_group, std::size_t groups,
                               Tally& tally) {
  tally.nan += found.nonfinite - found.pos_inf - found.neg_inf;
  tally.pos_inf += found.pos_inf;
  tally.neg_inf += found.neg_inf;
  tally.zero += found.zero;
  tally.min = std::min<double>(tally.min, found.min);
  tally.max = std::max<double>(tally.max, found.max);
  tally.wary = found.nonfinite != 0;
  const std::size_t count = groups * kGroupSize;
  if (found.nonfinite + found.zero == count) return;

  int exponent = 0;
  const int largest = exponent_of(std::max(-found.min, found.max));
  if (largest < kLowestOrdinaryExponent || largest > kHighestOrdinaryExponent) {
    // Aiming high keeps ordinary numbers normal beside a mask filled with the type's minimum.
    exponent = std::max(largest - kHighestOrdinaryExponent, std::numeric_limits<T>::min_exponent - 1);
    const Tag<T> d;
    const auto scale = hn::Set(d, static_cast<T>(power_of_two(-exponent)));
    for (std::size_t i = 0; i < count; i += kLanes<T>) {
      hn::Store(hn::Mul(hn::Load(d, cleaned + i), scale), d, cleaned + i);
    }
    tally.wary = true;
  }
  add_sums(sum_block<Native<T>>(cleaned, first_group, groups), exponent, tally);
}

// Given a stream, it adds to the checksum too.
template <typename Format, typename MaybeStream = std::nullptr_t, typename T = typename Format::Real>
HWY_NOINLINE void add_block(const typename Format::Stored* data, std::uint64_t first_group, std::size_t groups,
                            Tally& tally, MaybeStream stream = nullptr) {
  const std::size_t count = groups * kGroupSize;
  if (!tally.wary) {
    const BlockSums<T> sums = sum_block<Format>(data, first_group, groups, stream);
    const bool ordinary = sums.squares >= kLeastOrdinarySquares && sums.squares <= kMostOrdinarySquares;
    if (ordinary || sums.extremes.zero == count) {
      tally.zero += sums.extremes.zero;
      tally.min = std::min<double>(tally.min, sums.extremes.min);
      tally.max = std::max<double>(tally.max, sums.extremes.max);
      if (ordinary) add_sums(sums, 0, tally);
      return;
    }
  } else if constexpr (!std::is_null_pointer_v<MaybeStream>) {
    add_to_checksum(data, first_group * kGroupSize * sizeof *data, count * sizeof *data, *stream, tally);
  }
  HWY_ALIGN T cleaned[kBlockSize];
  add_screened(screen<Format>(data, count, cleaned), cleaned, first_group, groups, tally);
}

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
