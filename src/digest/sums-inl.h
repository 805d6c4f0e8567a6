// The sums over one block, in the precision of its numbers.
#if defined(OPSCOPE_DIGEST_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_SUMS_INL_H
#undef OPSCOPE_DIGEST_SUMS_INL_H
#else
#define OPSCOPE_DIGEST_SUMS_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include "digest/checksum-inl.h"
#include "digest/decode-inl.h"
#include "digest/extremes-inl.h"
#include "digest/scan.h"
#include "digest/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

template <typename T>
inline constexpr std::size_t kGroupVectors = kGroupSize / kLanes<T>;

// Row r has -1 in the lanes whose bit is set in r, and 1 in the others.
template <typename T>
alignas(64) inline constexpr auto kSignRows = [] {
  std::array<T, (kLanes<T> << kLanes<T>)> signs{};
  for (std::size_t i = 0; i < signs.size(); ++i) signs[i] = ((i / kLanes<T>) >> (i % kLanes<T>)) % 2 == 1 ? -1 : 1;
  return signs;
}();

// Adds to one vector of buckets, subtracting instead where the key has a bucket's bit set.
template <typename T>
HWY_INLINE Vector<T> add_signed(Vector<T> buckets, Vector<T> x, std::uint32_t key, std::size_t first_bucket) {
  const Tag<T> d;
  if constexpr (kLanes<T> > 8) {
    // The table would not fit the cache.
    const Tag<std::uint32_t> du;
    const auto to_sign_bit = hn::Sub(hn::Set(du, static_cast<std::uint32_t>(31 - first_bucket)), hn::Iota(du, 0));
    const auto signs = hn::And(hn::BitCast(d, hn::Shl(hn::Set(du, key), to_sign_bit)), hn::SignBit(d));
    return hn::Add(buckets, hn::Xor(x, signs));
  } else {
    const std::size_t row = (key >> first_bucket) % (1U << kLanes<T>);
    return hn::MulAdd(x, hn::Load(d, kSignRows<T>.data() + row * kLanes<T>), buckets);
  }
}

// The running sums of one block. An accumulator takes one term from each group, so that it rounds at most 32 times.
template <typename T>
class Accumulators {
 public:
  HWY_INLINE Accumulators() {
    for (auto& buckets : sketch_) buckets = hn::Zero(Tag<T>());
    for (auto& sum : sum_) sum = hn::Zero(Tag<T>());
    for (auto& squares : squares_) squares = tiny();
  }

  template <typename Format>
  HWY_INLINE void add_group(const typename Format::Stored* group, std::uint32_t key, std::size_t shift,
                            ExtremesFinder<Format>& extremes) {
#pragma GCC unroll 2
    for (std::size_t bundle = 0; bundle < kBundles; ++bundle) {
      auto sum = hn::Zero(Tag<T>());
      auto squares = kBundleVectors == 1 ? squares_[bundle] : tiny();
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kBundleVectors; ++i) {
        const std::size_t v = bundle * kBundleVectors + i;
        const auto x = load_shifted(Format(), group, v * kLanes<T>, shift);
        sum = i == 0 ? x : hn::Add(sum, x);
        squares = hn::MulAdd(x, x, squares);
        extremes.add_numbers(x);
        sketch_[v] = add_signed<T>(sketch_[v], x, key, v * kLanes<T>);
      }
      sum_[bundle] = hn::Add(sum_[bundle], sum);
      squares_[bundle] = kBundleVectors == 1 ? squares : hn::Add(squares_[bundle], squares);
    }
  }

  HWY_INLINE T sum() const { return total(sum_); }
  HWY_INLINE T squares() const { return total(squares_); }

  HWY_INLINE void store_sketch(T* sketch) const {
    for (std::size_t v = 0; v < kGroupVectors<T>; ++v) hn::Store(sketch_[v], Tag<T>(), sketch + v * kLanes<T>);
  }

 private:
  // Narrow vectors are summed four at a time first, to save registers.
  static constexpr std::size_t kBundleVectors = kGroupVectors<T> < 4 ? 1 : 4;
  static constexpr std::size_t kBundles = kGroupVectors<T> / kBundleVectors;

  // The squares start above the subnormals, which some CPUs are slow to produce.
  static HWY_INLINE Vector<T> tiny() { return hn::Set(Tag<T>(), std::numeric_limits<T>::min()); }

  static HWY_INLINE T total(const Vector<T>* bundles) {
    auto total = bundles[0];
    for (std::size_t bundle = 1; bundle < kBundles; ++bundle) total = hn::Add(total, bundles[bundle]);
    return hn::GetLane(hn::SumOfLanes(Tag<T>(), total));
  }

  Vector<T> sketch_[kGroupVectors<T>];
  Vector<T> sum_[kBundles];
  Vector<T> squares_[kBundles];
};

template <typename T>
struct BlockSums {
  HWY_ALIGN T sketch[kSketchSize];
  T sum;
  T squares;
  Extremes<T> extremes;
};

// Takes no care: a NaN, an Inf or an overflow shows in the squares. Given a stream, it adds to the checksum too.
template <typename Format, typename MaybeStream = std::nullptr_t, typename T = typename Format::Real>
HWY_INLINE BlockSums<T> sum_block(const typename Format::Stored* data, std::uint64_t first_group, std::size_t groups,
                                  MaybeStream stream = nullptr) {
  using Stored = typename Format::Stored;
  constexpr std::size_t kMostGroups = kBlockSize / kGroupSize;
  constexpr std::size_t kGroupLines =
      std::is_null_pointer_v<MaybeStream> ? 0 : kGroupSize * sizeof(Stored) / kLineBytes;
  HWY_ALIGN std::uint32_t keys[kMostGroups];
  HWY_ALIGN std::uint32_t shifts[kMostGroups];
  for (std::size_t group = 0; group < groups; group += kLanes<std::uint32_t>) {
    const auto some_keys = keys_from(first_group + group);
    hn::Store(some_keys, Tag<std::uint32_t>(), keys + group);
    hn::Store(shifts_of(some_keys), Tag<std::uint32_t>(), shifts + group);
  }
  HWY_ALIGN std::uint32_t line_keys[kMostGroups * std::max<std::size_t>(kGroupLines, 1)];
  if constexpr (kGroupLines > 1) store_keys(first_group * kGroupLines, groups * kGroupLines, line_keys);

  Accumulators<T> accumulators;
  ExtremesFinder<Format> extremes;
  const Stored* const block = data;
  LineSums lines;
#pragma GCC unroll 2
  for (std::size_t group = 0; group < groups; ++group, data += kGroupSize) {
    accumulators.template add_group<Format>(data, keys[group], shifts[group], extremes);
    for (std::size_t i = 0; i < kGroupSize; i += kLanes<Bits<Stored>>) extremes.add_stored(load_raw(data + i));
    if constexpr (kGroupLines > 0) {
      for (std::size_t line = 0; line < kGroupLines; ++line) {
        const auto* bytes = reinterpret_cast<const std::byte*>(data) + line * kLineBytes;
        hwy::Prefetch(bytes + stream->prefetch_distance);
        lines.add_line(bytes, kGroupLines == 1 ? keys[group] : line_keys[group * kGroupLines + line]);
      }
    }
  }
  if constexpr (kGroupLines > 0) stream->line_sums.add(lines);

  BlockSums<T> sums;
  accumulators.store_sketch(sums.sketch);
  sums.sum = accumulators.sum();
  sums.squares = accumulators.squares();
  sums.extremes = extremes.result(block, groups * kGroupSize);
  return sums;
}

// Adds the sketch, the sum and the squares of a block whose numbers were divided by 2^exponent.
template <typename T>
HWY_INLINE void add_sums(const BlockSums<T>& sums, int exponent, Tally& tally) {
  const double factor = tally.admit(exponent);
  tally.sum += sums.sum * factor;
  tally.squares += sums.squares * (factor * factor);
  for (std::size_t bucket = 0; bucket < kSketchSize; ++bucket) tally.sketch[bucket] += sums.sketch[bucket] * factor;
}

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
