#include "digest/tally.h"

#include <cmath>

namespace opscope::digest {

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

  // The clamps keep rounding from reaching infinity, and make a constant tensor's figures exact.
  const double largest = std::max(-min, max);
  const double smallest = std::max({0.0, min, -max});
  const double unit = power_of_two(exponent);
  const auto finite = static_cast<double>(digest.finite());
  digest.mean = std::clamp(sum / finite * unit, digest.min, digest.max);
  digest.rms = std::clamp(std::sqrt(squares / finite) * unit, smallest, largest);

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
  tally.exponent = std::clamp(digest.sketch_exponent, -1022, 1022);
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
