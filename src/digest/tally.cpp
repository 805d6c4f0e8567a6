#include "digest/tally.h"

#include <cmath>
#include <type_traits>

#include "digest/pattern.h"

namespace opscope::digest {

template <typename Real>
void Tally::add_few(std::span<const Real> numbers, std::uint64_t first) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  Real low = std::numeric_limits<Real>::infinity();
  Real high = -low;
  for (const Real x : numbers) {
    if (std::isfinite(x)) {
      zero += std::bit_cast<Bits>(x) << 1 == 0 ? 1 : 0;
      low = std::min(low, x);
      high = std::max(high, x);
    } else if (std::isnan(x)) {
      ++nan;
    } else {
      ++(x > 0 ? pos_inf : neg_inf);
    }
  }
  min = std::min<double>(min, low);
  max = std::max<double>(max, high);
  const double largest = std::max(-low, high);
  if (largest <= 0) return;

  admit(exponent_of(largest));
  const double per_unit = power_of_two(-exponent);
  const std::uint32_t key = key_of(first / kGroupSize);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!std::isfinite(numbers[i])) continue;
    const double x = numbers[i] * per_unit;
    const std::size_t bucket = ((first + i) % kGroupSize) ^ shift_of(key);
    sketch[bucket] += std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) ^ (std::uint64_t{key >> bucket} << 63));
    sum += x;
    squares += x * x;
  }
}

template void Tally::add_few(std::span<const float> numbers, std::uint64_t first);
template void Tally::add_few(std::span<const double> numbers, std::uint64_t first);

void Tally::raise_exponent(int raised) {
  const double factor = power_of_two(exponent - raised);
  for (double& bucket : sketch) bucket *= factor;
  sum *= factor;
  squares *= factor * factor;
  exponent = raised;
}

void Tally::add(const Tally& other) {
  count += other.count;
  nan += other.nan;
  pos_inf += other.pos_inf;
  neg_inf += other.neg_inf;
  zero += other.zero;
  checksum += other.checksum;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  if (other.squares == 0) return;

  const double factor = admit(other.exponent);
  for (std::size_t bucket = 0; bucket < kSketchSize; ++bucket) sketch[bucket] += other.sketch[bucket] * factor;
  sum += other.sum * factor;
  squares += other.squares * (factor * factor);
}

Digest Tally::to_digest() const {
  Digest digest{.count = count, .nan = nan, .pos_inf = pos_inf, .neg_inf = neg_inf, .zero = zero, .checksum = checksum};
  if (squares == 0) return digest;

  // Which of two zeros a comparison keeps depends on the CPU.
  digest.min = min == 0 ? 0 : min;
  digest.max = max == 0 ? 0 : max;

  const double largest = std::max(-min, max);
  if (min == max) {
    digest.mean = digest.min;
    digest.rms = std::abs(min);
  } else {
    // The clamps keep rounding from reaching infinity.
    const double unit = power_of_two(exponent);
    const auto finite = static_cast<double>(digest.finite());
    digest.mean = std::clamp(sum / finite * unit, digest.min, digest.max);
    digest.rms = std::min(std::sqrt(squares / finite) * unit, largest);
  }

  digest.sketch_exponent = exponent_of(largest);
  const double factor = power_of_two(exponent - digest.sketch_exponent);
  for (std::size_t bucket = 0; bucket < kSketchSize; ++bucket) {
    digest.sketch[bucket] = static_cast<float>(sketch[bucket] * factor);
  }
  return digest;
}

Tally Tally::from_digest(const Digest& digest) {
  Tally tally{.count = digest.count,
              .nan = digest.nan,
              .pos_inf = digest.pos_inf,
              .neg_inf = digest.neg_inf,
              .zero = digest.zero,
              .checksum = digest.checksum};
  if (digest.finite() == 0) return tally;

  tally.min = digest.min;
  tally.max = digest.max;
  tally.exponent = digest.is_brief ? exponent_of(std::max(-digest.min, digest.max))
                                   : std::clamp(digest.sketch_exponent, -1022, 1022);
  std::ranges::copy(digest.sketch, tally.sketch.begin());

  const double per_unit = power_of_two(-tally.exponent);
  const auto finite = static_cast<double>(digest.finite());
  const double rms = digest.rms * per_unit;
  // Zero squares stand for "all zero", which an rms that underflowed must not be taken for.
  const double largest = std::max(-digest.min, digest.max) * per_unit;
  tally.sum = digest.mean * per_unit * finite;
  tally.squares = std::max(rms * rms * finite, largest * largest);
  return tally;
}

}  // namespace opscope::digest
