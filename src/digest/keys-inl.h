// The keys of pattern.h, a vector at a time.
#if defined(OPSCOPE_DIGEST_KEYS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_KEYS_INL_H
#undef OPSCOPE_DIGEST_KEYS_INL_H
#else
#define OPSCOPE_DIGEST_KEYS_INL_H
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

HWY_INLINE Vector<std::uint32_t> keys_from(std::uint64_t first) {
  const Tag<std::uint32_t> d;
  auto x = hn::Add(hn::Set(d, static_cast<std::uint32_t>(2 * first + 1)), hn::ShiftLeft<1>(hn::Iota(d, 0)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(d, kMixFirst));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<13>(x)), hn::Set(d, kMixSecond));
  return hn::Xor(x, hn::ShiftRight<16>(x));
}

HWY_INLINE Vector<std::uint32_t> shifts_of(Vector<std::uint32_t> keys) {
  return hn::ShiftRight<27>(hn::Mul(keys, hn::Set(Tag<std::uint32_t>(), kShiftMultiplier)));
}

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
