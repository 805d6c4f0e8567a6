// Reads each stored type as float or double.
#if defined(OPSCOPE_DIGEST_DECODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_DECODE_INL_H
#undef OPSCOPE_DIGEST_DECODE_INL_H
#else
#define OPSCOPE_DIGEST_DECODE_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <functional>
#include <type_traits>

#include "digest/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

// A format names its Stored and Real types. The summing loop reads it through load(), unless it has a widen() to
// convert whole vectors beforehand: that costs a little time and saves a copy of the loop.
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

// Lane i of row r takes entry r ^ i of a window, which `index` turns into what the shuffle instruction wants.
template <typename T, std::size_t kWindow, typename Index>
constexpr auto xor_orders(Index index) {
  std::array<Bits<T>, kWindow * kLanes<T>> orders{};
  for (std::size_t i = 0; i < orders.size(); ++i) {
    orders[i] = static_cast<Bits<T>>(index((i / kLanes<T>)^(i % kLanes<T>)));
  }
  return orders;
}

// Lane i is the group's number (first + i) ^ shift. The shift's high bits choose what to load, its low bits the order.
template <typename Format, typename T = typename Format::Real>
HWY_INLINE Vector<T> load_shifted(Format, const typename Format::Stored* group, std::size_t first, std::size_t shift) {
  alignas(64) static constexpr auto kOrders = xor_orders<T, kLanes<T>>(std::identity());
  const std::size_t row = shift % kLanes<T>;
  const auto order = hn::SetTableIndices(Tag<T>(), kOrders.data() + row * kLanes<T>);
  return hn::TableLookupLanes(Format::load(group + (first ^ (shift - row))), order);
}

// For bf16 one shuffle both orders and widens.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
HWY_INLINE Vector<float> load_shifted(BFloat16, const std::uint16_t* group, std::size_t first, std::size_t shift) {
  alignas(64) static constexpr auto kOrders = xor_orders<float, kGroupSize>([](std::size_t i) { return i << 16; });
  constexpr __mmask32 kUpperHalves = 0xAAAAAAAA;
  // Highway 1.0 cannot look up 16-bit lanes.
  const __m512i order = _mm512_load_si512(kOrders.data() + (first ^ shift) * kLanes<float>);
  return {_mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(kUpperHalves, order, _mm512_loadu_si512(group)))};
}
#elif HWY_TARGET != HWY_SCALAR
HWY_INLINE Vector<float> load_shifted(BFloat16, const std::uint16_t* group, std::size_t first, std::size_t shift) {
  constexpr std::size_t kWindow = 8;
  alignas(64) static constexpr auto kOrders =
      xor_orders<float, kWindow>([](std::size_t i) { return ((2 * i + 1) << 24) | ((2 * i) << 16) | 0x8080; });
  const std::size_t row = (first ^ shift) % kWindow;
  const auto window = hn::LoadDup128(Tag<std::uint16_t>(), group + ((first ^ shift) - row));
  const auto order = hn::Load(Tag<std::int32_t>(), kOrders.data() + row * kLanes<float>);
  return hn::BitCast(Tag<float>(), hn::TableLookupBytesOr0(window, order));
}
#endif

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
