// The least and greatest number of one block, and how many are zero. A block with a NaN gives nonsense.
#if defined(OPSCOPE_DIGEST_EXTREMES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_EXTREMES_INL_H
#undef OPSCOPE_DIGEST_EXTREMES_INL_H
#else
#define OPSCOPE_DIGEST_EXTREMES_INL_H
#endif

#include <hwy/highway.h>

#include "digest/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

template <typename T>
struct Extremes {
  T min;
  T max;
  std::uint64_t zero;
};

template <typename Stored>
HWY_INLINE Vector<Bits<Stored>> load_raw(const Stored* from) {
  return hn::LoadU(Tag<Bits<Stored>>(), reinterpret_cast<const Bits<Stored>*>(from));
}

// Is shown each group twice: as it is stored, and as vectors of numbers.
template <typename Format, typename Stored = typename Format::Stored, typename T = typename Format::Real>
class ExtremesFinder {
 public:
  HWY_INLINE ExtremesFinder() : min_(hn::Inf(Tag<T>())), max_(hn::Neg(min_)) {}

  HWY_INLINE void add_stored(Vector<Bits<Stored>> bits) { nonzero_.count_nonzero(bits); }
  HWY_INLINE void add_numbers(Vector<T> x) {
    min_ = hn::Min(min_, x);
    max_ = hn::Max(max_, x);
  }

  HWY_INLINE Extremes<T> result(const Stored* /*block*/, std::size_t count) const {
    return {hn::GetLane(hn::MinOfLanes(Tag<T>(), min_)), hn::GetLane(hn::MaxOfLanes(Tag<T>(), max_)),
            count - nonzero_.total()};
  }

 private:
  Vector<T> min_;
  Vector<T> max_;
  Counter<Stored> nonzero_;
};

// 16-bit floats are compared as integers, twice as many at a time. As unsigned, the positive ones come first; as
// signed, the negative ones; and within a sign, they go by magnitude.
template <typename Format, typename Stored>
  requires(sizeof(Stored) == 2)
class ExtremesFinder<Format, Stored, float> {
 public:
  HWY_INLINE ExtremesFinder()
      : least_signed_(hn::Set(Signed(), 0x7FFF)),
        most_signed_(hn::Not(least_signed_)),
        most_unsigned_(hn::Zero(Unsigned())),
        least_unsigned_(hn::Not(most_unsigned_)) {}

  HWY_INLINE void add_stored(Vector<std::int16_t> bits) {
    least_signed_ = hn::Min(least_signed_, bits);
    most_signed_ = hn::Max(most_signed_, bits);
    least_unsigned_ = hn::Min(least_unsigned_, hn::BitCast(Unsigned(), bits));
    most_unsigned_ = hn::Max(most_unsigned_, hn::BitCast(Unsigned(), bits));
  }
  HWY_INLINE void add_numbers(Vector<float> /*x*/) {}

  HWY_INLINE Extremes<float> result(const Stored* block, std::size_t count) const {
    // Each lane's own extremes, as floats' bits.
    const auto least = hn::BitCast(Signed(), least_unsigned_);
    const auto most = hn::BitCast(Signed(), most_unsigned_);
    const auto zero = hn::Zero(Signed());
    HWY_ALIGN std::int16_t lows[kLanes<std::int16_t>];
    HWY_ALIGN std::int16_t highs[kLanes<std::int16_t>];
    hn::Store(hn::IfThenElse(hn::Lt(most, zero), most, least), Signed(), lows);
    hn::Store(hn::IfThenElse(hn::Lt(most_signed_, zero), least, most_signed_), Signed(), highs);
    auto min = hn::Inf(Tag<float>());
    auto max = hn::Neg(min);
    for (std::size_t i = 0; i < kLanes<std::int16_t>; i += kLanes<float>) {
      min = hn::Min(min, Format::load(reinterpret_cast<const Stored*>(lows + i)));
      max = hn::Max(max, Format::load(reinterpret_cast<const Stored*>(highs + i)));
    }
    const bool has_zero =
        !hn::AllFalse(Signed(), hn::Or(hn::Eq(least, zero), hn::Eq(magnitude_of<Stored>(least_signed_), zero)));
    return {hn::GetLane(hn::MinOfLanes(Tag<float>(), min)), hn::GetLane(hn::MaxOfLanes(Tag<float>(), max)),
            has_zero ? count_zeros(block, count) : 0};
  }

 private:
  using Signed = Tag<std::int16_t>;
  using Unsigned = Tag<std::uint16_t>;

  static HWY_INLINE std::uint64_t count_zeros(const Stored* block, std::size_t count) {
    Counter<Stored> nonzero;
    for (std::size_t i = 0; i < count; i += kLanes<std::int16_t>) nonzero.count_nonzero(load_raw(block + i));
    return count - nonzero.total();
  }

  Vector<std::int16_t> least_signed_;
  Vector<std::int16_t> most_signed_;
  Vector<std::uint16_t> most_unsigned_;
  Vector<std::uint16_t> least_unsigned_;
};

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
