#include "aten_digest.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "aten_patterns.h"
#include "digest_way.h"

namespace opscope::torch_adapter {
namespace {

using device::Encoding;

// Sums begins with these, in its order: the sketch and the sum, the squares, the unit and the two extremes.
constexpr std::int64_t kLinearWords = device::kGroupSize + 1;
constexpr std::int64_t kRealWords = kLinearWords + 4;

at::ScalarType summed_as(const device::Job& job) { return needs_double(job) ? at::kDouble : at::kFloat; }

// In a type that holds them and that devices have ops for.
at::Tensor decoded(const device::Job& job, const at::Tensor& bits) {
  const at::ScalarType real = summed_as(job);
  switch (job.encoding) {
    case Encoding::kFloat64:
    case Encoding::kFloat32: return bits.view(real);
    case Encoding::kFloat16: return bits.view(at::kHalf);
    case Encoding::kBFloat16: return bits.view(at::kBFloat16);
    case Encoding::kFloat8E4M3: return bits.view(at::kFloat8_e4m3fn).to(real);
    case Encoding::kFloat8E5M2: return bits.view(at::kFloat8_e5m2).to(real);
    case Encoding::kSigned: return bits.to(real);
    case Encoding::kBool: return bits.ne(0).to(real);
    default: break;
  }
  if (job.bytes < 8) return bits.to(at::kLong).bitwise_and_((std::int64_t{1} << 8 * job.bytes) - 1).to(real);
  constexpr std::int64_t kLowWord = 0xFFFFFFFF;
  return bits.bitwise_right_shift(32).bitwise_and_(kLowWord).to(real).mul_(0x1p32).add_(bits.bitwise_and(kLowWord));
}

// The largest finite number, and the largest of their negatives.
at::Tensor extremes_of(const at::Tensor& numbers) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  const at::Tensor highest = numbers.nan_to_num(-kInf, -kInf, -kInf).amax();
  return at::stack({highest, numbers.nan_to_num(kInf, kInf, kInf).amin().neg_()});
}

at::Tensor counts_of(const at::Tensor& numbers) {
  // A sum copies its flags to the type of its result.
  const auto count = [](const at::Tensor& flags) { return flags.sum(at::kInt); };
  return at::stack(
      {count(numbers.isnan()), count(numbers.isposinf()), count(numbers.isneginf()), count(numbers.eq(0))});
}

struct SlabSums {
  at::Tensor reals;
  at::Tensor integers;  // the four counts and the checksum
};

SlabSums sum_slab(const device::Job& job, const Slab& slab, c10::Device place, bool is_brief) {
  const at::Tensor bits = slab.bits(place);
  at::Tensor numbers = decoded(job, bits);
  const at::Tensor counts = counts_of(numbers).to(at::kLong);
  const at::Tensor extremes = extremes_of(numbers).to(summed_as(job));
  const at::Tensor unit = extremes.amax(0, true).clamp_min_(needs_double(job) ? 0x1p-1022 : 0x1p-126);
  numbers = numbers.nan_to_num(0, 0, 0).to(summed_as(job)).div_(unit.squeeze());
  const at::Tensor totals = at::stack({numbers.sum(), numbers.square().sum()});
  if (is_brief) {
    return {at::constant_pad_nd(at::cat({totals, unit, extremes}), {device::kGroupSize, 0}),
            at::constant_pad_nd(counts, {0, 1})};
  }
  const SlabPatterns patterns(slab, place);
  const at::Tensor sketch = patterns.sketch(std::move(numbers));
  return {at::cat({sketch, totals, unit, extremes}), at::cat({counts, patterns.checksum(bits).view(1)})};
}

// Each slab has summed in a unit of its own, and the largest is that of the whole.
at::Tensor merge_reals(const at::Tensor& rows) {
  const at::Tensor largest = rows.slice(1, kLinearWords + 1).amax(0);
  const at::Tensor factors = rows.narrow(1, kLinearWords + 1, 1) / largest.narrow(0, 0, 1);
  return at::cat({(rows.narrow(1, 0, kLinearWords) * factors).sum(0),
                  (rows.narrow(1, kLinearWords, 1) * factors.square()).sum(0), largest});
}

}  // namespace

bool needs_double(const device::Job& job) {
  return job.bytes == 8 || (job.bytes == 4 && job.encoding != Encoding::kFloat32);
}

void digest_with_aten(const device::Job& job, const at::Tensor& words) {
  const bool is_brief = digest_way() == DigestWay::kNorms;
  std::vector<at::Tensor> reals;
  std::vector<at::Tensor> integers;
  for (const Slab& slab : slabs_of(job)) {
    SlabSums sums = sum_slab(job, slab, words.device(), is_brief);
    reals.push_back(std::move(sums.reals));
    integers.push_back(std::move(sums.integers));
  }
  if (reals.size() > 1) {
    reals = {merge_reals(at::stack(reals))};
    integers = {at::stack(integers).sum(0)};
  }
  const at::Tensor real_bits = reals.front().view(needs_double(job) ? at::kLong : at::kInt).to(at::kLong);
  words.copy_(at::constant_pad_nd(at::cat({real_bits, integers.front()}), {0, 1}, is_brief ? 1 : 0));
}

device::Sums sums_from_aten(const std::int64_t* words, bool is_double) {
  std::array<std::int64_t, kSumsWords> widened{};
  std::copy_n(words, kSumsWords, widened.begin());
  for (std::int64_t i = 0; i < kRealWords && !is_double; ++i) {
    widened[i] = std::bit_cast<std::int64_t>(double{std::bit_cast<float>(static_cast<std::int32_t>(words[i]))});
  }
  auto sums = std::bit_cast<device::Sums>(widened);
  sums.highest = device::in_order(sums.highest);
  sums.lowest = device::in_order(sums.lowest);
  return sums;
}

}  // namespace opscope::torch_adapter
