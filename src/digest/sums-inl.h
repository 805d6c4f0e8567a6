// The sums over one block, in the precision of its numbers.
#if defined(OPSCOPE_DIGEST_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_SUMS_INL_H
#undef OPSCOPE_DIGEST_SUMS_INL_H
#else
#define OPSCOPE_DIGEST_SUMS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <limits>

#include "digest/keys-inl.h"
#include "digest/scan.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

template <typename T>
inline constexpr std::size_t kGroupVectors = kGroupSize / kLanes<T>;

// Row s sends lane i to lane i ^ s.
template <typename T>
alignas(64) inline constexpr auto kLaneOrders = [] {
  std::array<hwy::MakeSigned<T>, kLanes<T> * kLanes<T>> orders{};
  for (std::size_t i = 0; i < orders.size(); ++i) {
    orders[i] = static_cast<hwy::MakeSigned<T>>((i / kLanes<T>)^(i % kLanes<T>));
  }
  return orders;
}();

// Row r has -1 in the lanes whose bit is set in r, and 1 in the others.
template <typename T>
alignas(64) inline constexpr auto kSignRows = [] {
  std::array<T, (kLanes<T> << kLanes<T>)> signs{};
  for (std::size_t i = 0; i < signs.size(); ++i) signs[i] = ((i / kLanes<T>) >> (i % kLanes<T>)) % 2 == 1 ? -1 : 1;
  return signs;
}();

// Adds to one vector of buckets, subtracting instead where the key has a bucket's bit set.
template <typename T>
HWY_INLINE Vector<T> add_signed(Vector<T> buckets, Vector<T> x, const std::uint32_t& key, std::size_t first_bucket) {
  const Tag<T> d;
  if constexpr (kLanes<T> > 8) {
    const auto negative = hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&key) + first_bucket / 8);
    return hn::MulAdd(x, hn::IfThenElse(negative, hn::Set(d, -1), hn::Set(d, 1)), buckets);
  } else {
    const std::size_t row = (key >> first_bucket) % (1U << kLanes<T>);
    return hn::MulAdd(x, hn::Load(d, kSignRows<T>.data() + row * kLanes<T>), buckets);
  }
}

template <typename T>
using Counts = Vector<hwy::MakeSigned<T>>;

template <typename T, typename Mask>
HWY_INLINE Counts<T> count_where(Counts<T> counts, Mask mask) {
  const Tag<hwy::MakeSigned<T>> d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::IfThenElse(mask, hn::Add(counts, hn::Set(d, 1)), counts);
#else
  return hn::Sub(counts, hn::VecFromMask(d, mask));
#endif
}

template <typename T>
HWY_INLINE std::uint64_t total_of(Counts<T> counts) {
  return static_cast<std::uint64_t>(hn::GetLane(hn::SumOfLanes(Tag<hwy::MakeSigned<T>>(), counts)));
}

// Classes are told by the bits, since a thread may be set to treat subnormals as zero.
template <typename T>
HWY_INLINE Counts<T> magnitude_bits(Vector<T> x) {
  const Tag<hwy::MakeSigned<T>> d;
  return hn::And(hn::BitCast(d, x), hn::Set(d, hwy::LimitsMax<hwy::MakeSigned<T>>()));
}

template <typename T>
HWY_INLINE auto is_zero(Vector<T> x) {
  return hn::Eq(magnitude_bits<T>(x), hn::Zero(Tag<hwy::MakeSigned<T>>()));
}

template <typename T, std::size_t kCount = kGroupVectors<T>>
HWY_INLINE T sum_pairwise(Vector<T>* vectors) {
  if constexpr (kCount == 1) {
    return hn::GetLane(hn::SumOfLanes(Tag<T>(), vectors[0]));
  } else {
    for (std::size_t v = 0; v < kCount / 2; ++v) vectors[v] = hn::Add(vectors[v], vectors[v + kCount / 2]);
    return sum_pairwise<T, kCount / 2>(vectors);
  }
}

template <typename T>
struct BlockSums {
  Vector<T> sketch[kGroupVectors<T>];
  T sum;
  T squares;
  T min;
  T max;
  std::uint64_t zero;
};

// Takes no care: a NaN, an Inf or an overflow shows in the squares.
template <typename Format, typename T = typename Format::Real>
HWY_INLINE BlockSums<T> sum_block(const typename Format::Stored* data, std::uint64_t first_group, std::size_t groups) {
  HWY_ALIGN std::uint32_t keys[kBlockSize / kGroupSize + 2];
  HWY_ALIGN std::uint32_t shifts[kBlockSize / kGroupSize];
  for (std::size_t group = 0; group < groups; group += kLanes<std::uint32_t>) {
    const auto some_keys = keys_from(first_group + group);
    hn::Store(some_keys, Tag<std::uint32_t>(), keys + group);
    hn::Store(shifts_of(some_keys), Tag<std::uint32_t>(), shifts + group);
  }

  // The sums have a lane for each bucket on every target, so that none takes more than one number from a group. The
  // squares start above the subnormals, which some CPUs are slow to produce.
  const Tag<T> d;
  Vector<T> sketch[kGroupVectors<T>];
  Vector<T> sum[kGroupVectors<T>];
  Vector<T> squares[kGroupVectors<T>];
  for (std::size_t v = 0; v < kGroupVectors<T>; ++v) {
    sketch[v] = sum[v] = hn::Zero(d);
    squares[v] = hn::Set(d, std::numeric_limits<T>::min());
  }
  Vector<T> min[2] = {hn::Inf(d), hn::Inf(d)};
  Vector<T> max[2] = {hn::Neg(hn::Inf(d)), hn::Neg(hn::Inf(d))};
  Counts<T> zero[2] = {hn::Zero(Tag<hwy::MakeSigned<T>>()), hn::Zero(Tag<hwy::MakeSigned<T>>())};

  for (std::size_t group = 0; group < groups; ++group, data += kGroupSize) {
    // The shift's high bits choose the vector to load, and its low bits the order of the lanes.
    const std::size_t lane_shift = shifts[group] % kLanes<T>;
    const std::size_t vector_shift = shifts[group] - lane_shift;
    const auto order = hn::SetTableIndices(d, kLaneOrders<T>.data() + lane_shift * kLanes<T>);
#pragma GCC unroll 8
    for (std::size_t v = 0; v < kGroupVectors<T>; ++v) {
      const auto x = hn::TableLookupLanes(Format::load(data + ((v * kLanes<T>)^vector_shift)), order);
      sketch[v] = add_signed<T>(sketch[v], x, keys[group], v * kLanes<T>);
      sum[v] = hn::Add(sum[v], x);
      squares[v] = hn::MulAdd(x, x, squares[v]);
      min[v % 2] = hn::Min(min[v % 2], x);
      max[v % 2] = hn::Max(max[v % 2], x);
      zero[v % 2] = count_where<T>(zero[v % 2], is_zero<T>(x));
    }
  }

  BlockSums<T> sums;
  for (std::size_t v = 0; v < kGroupVectors<T>; ++v) sums.sketch[v] = sketch[v];
  sums.sum = sum_pairwise<T>(sum);
  sums.squares = sum_pairwise<T>(squares);
  sums.min = hn::GetLane(hn::MinOfLanes(d, hn::Min(min[0], min[1])));
  sums.max = hn::GetLane(hn::MaxOfLanes(d, hn::Max(max[0], max[1])));
  sums.zero = total_of<T>(hn::Add(zero[0], zero[1]));
  return sums;
}

// Adds the sketch, the sum and the squares of a block whose numbers were divided by 2^exponent.
template <typename T>
HWY_INLINE void add_sums(const BlockSums<T>& sums, int exponent, Tally& tally) {
  const double factor = tally.admit(exponent);
  tally.sum += sums.sum * factor;
  tally.squares += sums.squares * (factor * factor);

  HWY_ALIGN T sketch[kSketchSize];
  for (std::size_t v = 0; v < kGroupVectors<T>; ++v) hn::Store(sums.sketch[v], Tag<T>(), sketch + v * kLanes<T>);
  for (std::size_t bucket = 0; bucket < kSketchSize; ++bucket) tally.sketch[bucket] += sketch[bucket] * factor;
}

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
