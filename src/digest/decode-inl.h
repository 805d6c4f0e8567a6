// Reads each stored type as float or double.
#if defined(OPSCOPE_DIGEST_DECODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_DECODE_INL_H
#undef OPSCOPE_DIGEST_DECODE_INL_H
#else
#define OPSCOPE_DIGEST_DECODE_INL_H
#endif

#include <hwy/highway.h>

#include "digest/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

// A format names its Stored and Real types. The summing loop reads it through load(), unless it has a widen() to
// convert whole groups beforehand: that costs a little time and saves a copy of the loop.
template <typename Format>
concept WidenedFirst = requires { &Format::widen; };

template <typename T>
struct Native {
  using Stored = T;
  using Real = T;
  static HWY_INLINE Vector<T> load(const T* from) { return hn::LoadU(Tag<T>(), from); }
};

template <typename Stored>
HWY_INLINE Vector<std::int32_t> load_bits(const Stored* from) {
  const Tag<std::int32_t> d;
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Stored, decltype(d)>(), from));
}

struct BFloat16 {
  using Stored = std::uint16_t;
  using Real = float;
  static HWY_INLINE Vector<float> load(const Stored* from) {
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(load_bits(from)));
  }
};

// Highway's own fp16 conversion turns Inf and NaN into numbers on targets that lack the instruction.
template <typename StoredBits, int kMantissaBits, bool kHasInf>
struct SmallFloat {
  using Stored = StoredBits;
  using Real = float;

  static HWY_INLINE Vector<float> decode(const Stored* from) {
    constexpr int kSignBit = 8 * sizeof(Stored) - 1;
    constexpr int kAllOnes = (1 << kSignBit) - 1;
    constexpr int kBias = kAllOnes >> (kMantissaBits + 1);
    constexpr int kFirstNonfinite = kHasInf ? kAllOnes >> kMantissaBits << kMantissaBits : kAllOnes;
    constexpr float kSubnormalUnit = 1.0F / (1 << (kBias + kMantissaBits - 1));
    const Tag<float> d;
    const Tag<std::int32_t> di;

    const auto bits = load_bits(from);
    const auto magnitude = hn::And(bits, hn::Set(di, kAllOnes));
    const auto normal = hn::Add(hn::ShiftLeft<23 - kMantissaBits>(magnitude), hn::Set(di, (127 - kBias) << 23));
    const auto subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, kSubnormalUnit)));
    const auto nonfinite = hn::Or(normal, hn::Set(di, 0xFF << 23));
    auto result = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 1 << kMantissaBits)), subnormal, normal);
    result = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, kFirstNonfinite)), result, nonfinite);
    return hn::BitCast(d, hn::Or(result, hn::ShiftLeft<31 - kSignBit>(hn::Xor(bits, magnitude))));
  }

  static void widen(const Stored* from, std::size_t count, float* to) {
    for (std::size_t i = 0; i < count; i += kLanes<float>) hn::Store(decode(from + i), Tag<float>(), to + i);
  }
};

using Float8E4M3 = SmallFloat<std::uint8_t, 3, false>;
using Float8E5M2 = SmallFloat<std::uint8_t, 2, true>;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
struct Float16 {
  using Stored = hwy::float16_t;
  using Real = float;
  static HWY_INLINE Vector<float> load(const Stored* from) {
    return hn::PromoteTo(Tag<float>(), hn::LoadU(hn::Rebind<Stored, Tag<float>>(), from));
  }
};
#else
using Float16 = SmallFloat<std::uint16_t, 10, true>;
#endif

template <typename T>
struct Integer {
  using Stored = T;
  using Real = std::conditional_t<sizeof(T) <= 2, float, double>;
  static void widen(const T* HWY_RESTRICT from, std::size_t count, Real* HWY_RESTRICT to) {
    for (std::size_t i = 0; i < count; ++i) to[i] = static_cast<Real>(from[i]);
  }
};

struct Boolean {
  using Stored = std::uint8_t;
  using Real = float;
  static void widen(const Stored* from, std::size_t count, float* to) {
    for (std::size_t i = 0; i < count; i += kLanes<float>) {
      const auto truth = hn::Min(load_bits(from + i), hn::Set(Tag<std::int32_t>(), 1));
      hn::Store(hn::ConvertTo(Tag<float>(), truth), Tag<float>(), to + i);
    }
  }
};

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
