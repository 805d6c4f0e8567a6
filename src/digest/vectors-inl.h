// What the kernels share: vector types, counting, and the keys of pattern.h a vector at a time.
#if defined(OPSCOPE_DIGEST_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_VECTORS_INL_H
#undef OPSCOPE_DIGEST_VECTORS_INL_H
#else
#define OPSCOPE_DIGEST_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "digest/pattern.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr std::size_t kLanes = hn::MaxLanes(Tag<T>());

// Classes of numbers are told by their bits, since a thread may be set to treat subnormals as zero.
template <typename T>
using Bits = hwy::SignedFromSize<sizeof(T)>;

template <typename T>
HWY_INLINE Vector<Bits<T>> magnitude_of(Vector<Bits<T>> bits) {
  return hn::And(bits, hn::Set(Tag<Bits<T>>(), hwy::LimitsMax<Bits<T>>()));
}

// Counts within one block, in lanes as wide as T.
template <typename T>
class Counter {
 public:
  HWY_INLINE Counter() : counts_(hn::Zero(D())) {}

  template <typename Mask>
  HWY_INLINE void count(Mask mask) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    counts_ = hn::IfThenElse(mask, hn::Add(counts_, hn::Set(D(), 1)), counts_);
#else
    counts_ = hn::Sub(counts_, hn::VecFromMask(D(), mask));
#endif
  }

  HWY_INLINE void count_nonzero(Vector<Bits<T>> bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    // One instruction here, which is true if any of the bits is set.
    count(hn::TestBit(bits, hn::Set(D(), hwy::LimitsMax<Bits<T>>())));
#else
    count(hn::Gt(magnitude_of<T>(bits), hn::Zero(D())));
#endif
  }

  HWY_INLINE std::uint64_t total() const {
    return static_cast<std::uint64_t>(hn::GetLane(hn::SumOfLanes(D(), counts_)));
  }

 private:
  using D = Tag<Bits<T>>;
  Vector<Bits<T>> counts_;
};

HWY_INLINE Vector<std::uint32_t> keys_from(std::uint64_t first) {
  const Tag<std::uint32_t> d;
  auto x = hn::Add(hn::Set(d, static_cast<std::uint32_t>(2 * first + 1)), hn::ShiftLeft<1>(hn::Iota(d, 0)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(d, kMixFirst));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), hn::Set(d, kMixSecond));
  return hn::Xor(x, hn::ShiftRight<16>(x));
}

// Writes whole vectors.
HWY_INLINE void store_keys(std::uint64_t first, std::size_t count, std::uint32_t* keys) {
  for (std::size_t i = 0; i < count; i += kLanes<std::uint32_t>) {
    hn::Store(keys_from(first + i), Tag<std::uint32_t>(), keys + i);
  }
}

HWY_INLINE Vector<std::uint32_t> shifts_of(Vector<std::uint32_t> keys) {
  return hn::ShiftRight<27>(hn::Mul(keys, hn::Set(Tag<std::uint32_t>(), kShiftMultiplier)));
}

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
