// It follows src/device/kernel.cuh: a row for each group, in which column b holds the number that belongs in bucket b.
#include "aten_digest.h"

#include <ATen/ATen.h>

#include <bit>
#include <cstring>
#include <limits>
#include <unordered_map>

namespace opscope::torch_adapter {
namespace {

using device::Encoding;
using device::kGroupSize;

constexpr std::int64_t kLow32 = 0xFFFFFFFF;
constexpr std::int64_t kRealWords = kGroupSize + 5;
// Each takes a few hundred bytes of temporaries.
constexpr std::int64_t kGroupsAtOnce = 1 << 14;

at::ScalarType integer_of_size(int bytes) {
  return bytes == 8 ? at::kLong : bytes == 4 ? at::kInt : bytes == 2 ? at::kShort : at::kChar;
}

// The numbers' bits in logical order. The program's own tensor is not used, since its count of references is watched.
at::Tensor flat_bits(const device::Job& job, c10::Device place) {
  const device::Axes& axes = job.memory;
  const std::vector<std::int64_t> sizes(std::reverse_iterator(axes.sizes + axes.count),
                                        std::reverse_iterator(+axes.sizes));
  const std::vector<std::int64_t> strides(std::reverse_iterator(axes.strides + axes.count),
                                          std::reverse_iterator(+axes.strides));
  return at::for_blob(const_cast<void*>(job.data), sizes)
      .strides(strides)
      .options(at::device(place).dtype(integer_of_size(job.bytes)))
      .target_device(place)
      .make_tensor()
      .reshape(-1);
}

at::Tensor unsigned_bits(const device::Job& job, const at::Tensor& bits) {
  if (job.encoding == Encoding::kBool) return bits.ne(0).to(at::kLong);
  return job.bytes == 8 ? bits : bits.to(at::kLong).bitwise_and((std::int64_t{1} << 8 * job.bytes) - 1);
}

at::Tensor high_word(const at::Tensor& bits) { return bits.bitwise_right_shift(32).bitwise_and(kLow32); }

at::Tensor decoded(const device::Job& job, const at::Tensor& bits) {
  const at::ScalarType real = needs_double(job) ? at::kDouble : at::kFloat;
  switch (job.encoding) {
    case Encoding::kFloat64:
    case Encoding::kFloat32: return bits.view(real);
    case Encoding::kFloat16: return bits.view(at::kHalf).to(real);
    case Encoding::kBFloat16: return bits.view(at::kBFloat16).to(real);
    case Encoding::kFloat8E4M3: return bits.view(at::kFloat8_e4m3fn).to(real);
    case Encoding::kFloat8E5M2: return bits.view(at::kFloat8_e5m2).to(real);
    case Encoding::kSigned: return bits.to(real);
    default: break;
  }
  const at::Tensor whole = unsigned_bits(job, bits);
  return high_word(whole).to(real) * 0x1p32 + whole.bitwise_and(kLow32).to(real);
}

at::Tensor times_mod_32(const at::Tensor& number, unsigned factor) {
  // As a signed factor it has the same low word, and the product cannot overflow.
  return number.mul(static_cast<std::int32_t>(factor)).bitwise_and(kLow32);
}

at::Tensor keys_of(const at::Tensor& numbers) {
  const auto fold = [](const at::Tensor& x, int bits) { return x.bitwise_xor(x.bitwise_right_shift(bits)); };
  const at::Tensor odd = (numbers * 2 + 1).bitwise_and(kLow32);
  return fold(times_mod_32(fold(times_mod_32(fold(odd, 16), device::kMixFirst), 13), device::kMixSecond), 16);
}

const at::Tensor& weights_on(c10::Device place) {
  // Never destroyed, since the device may be gone by then.
  static auto* const known = new std::unordered_map<c10::Device, at::Tensor>;
  at::Tensor& weights = (*known)[place];
  if (!weights.defined()) {
    std::vector<std::int64_t> numbers(device::kLineWords);
    for (std::size_t word = 0; word < numbers.size(); ++word)
      numbers[word] = static_cast<std::int64_t>(device::weight_of(word));
    weights = at::tensor(numbers, at::kLong).to(place);
  }
  return weights;
}

at::Tensor checksum_terms(const device::Job& job, const at::Tensor& bits, const at::Tensor& indices) {
  const at::Tensor whole = unsigned_bits(job, bits);
  const at::Tensor first_byte = indices * job.bytes;
  const at::Tensor word = first_byte.bitwise_right_shift(2);
  const auto weight = [&](const at::Tensor& of) {
    return weights_on(bits.device()).take(of.bitwise_and(device::kLineWords - 1));
  };
  at::Tensor terms = whole.bitwise_and(kLow32).bitwise_left_shift(first_byte.bitwise_and(3) * 8) * weight(word);
  if (job.bytes == 8) terms += high_word(whole) * weight(word + 1);
  return terms * keys_of(word.bitwise_right_shift(4));
}

at::Tensor run_starts(const device::Job& job, at::Tensor runs) {
  at::Tensor starts = at::full_like(runs, static_cast<std::int64_t>(job.first_index));
  for (int axis = 0; axis < job.runs.count; ++axis) {
    const std::int64_t size = job.runs.sizes[axis];
    starts += runs.remainder(size) * static_cast<std::int64_t>(job.runs.strides[axis]);
    runs = runs.div(size, "floor");
  }
  return starts;
}

// The largest finite number, and the largest of their negatives.
at::Tensor extremes_of(const device::Job& job, const at::Tensor& flat) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  std::vector<at::Tensor> parts;
  for (const at::Tensor& bits : flat.split(kGroupsAtOnce * kGroupSize)) {
    const at::Tensor numbers = decoded(job, bits);
    parts.push_back(at::stack({numbers, -numbers}).masked_fill(numbers.isfinite().logical_not(), kLowest).amax(1));
  }
  return at::stack(parts).amax(0);
}

}  // namespace

bool needs_double(const device::Job& job) {
  return job.bytes == 8 || (job.bytes == 4 && job.encoding != Encoding::kFloat32);
}

void digest_with_aten(const device::Job& job, const at::Tensor& words) {
  const at::Tensor flat = flat_bits(job, words.device());
  const at::Tensor extremes = extremes_of(job, flat);
  const at::Tensor unit = extremes.amax(0, true).clamp_min(needs_double(job) ? 0x1p-1022 : 0x1p-126);
  const at::Tensor lanes = at::arange(kGroupSize, words.options());
  const std::int64_t length = job.run_length;
  const std::int64_t groups_per_run = job.groups_per_run;
  const std::int64_t all_items = job.run_count * groups_per_run;
  std::vector<at::Tensor> reals;
  std::vector<at::Tensor> counts;
  for (std::int64_t first = 0; first < all_items; first += kGroupsAtOnce) {
    const at::Tensor items =
        at::arange(first, std::min(all_items, first + kGroupsAtOnce), words.options()).unsqueeze(1);
    const at::Tensor runs = items.div(groups_per_run, "floor");
    const at::Tensor starts = run_starts(job, runs);
    const at::Tensor groups = starts.bitwise_right_shift(5) + items - runs * groups_per_run;
    const at::Tensor keys = keys_of(groups);
    const at::Tensor shifts = times_mod_32(keys, device::kShiftMultiplier).bitwise_right_shift(27);
    const at::Tensor indices = groups * kGroupSize + lanes.bitwise_xor(shifts);
    const at::Tensor within = (indices - starts).clamp(0, length - 1);
    const at::Tensor is_outside = within.ne(indices - starts);
    const at::Tensor bits = flat.take(runs * length + within).masked_fill(is_outside, 0);
    const at::Tensor numbers = decoded(job, bits);
    const at::Tensor finite = numbers.nan_to_num(0, 0, 0) / unit;
    const at::Tensor signs = 1 - 2 * keys.bitwise_right_shift(lanes).bitwise_and(1);
    reals.push_back(at::cat({(finite * signs).sum(0), at::stack({finite.sum(), finite.square().sum()})}));
    counts.push_back(at::stack({numbers.isnan().sum(), numbers.isposinf().sum(), numbers.isneginf().sum(),
                                numbers.eq(0).sum() - is_outside.sum(), checksum_terms(job, bits, indices).sum()}));
  }
  const at::Tensor real_bits =
      at::cat({at::stack(reals).sum(0), unit, extremes}).view(needs_double(job) ? at::kLong : at::kInt);
  words.copy_(at::cat({real_bits.to(at::kLong), at::stack(counts).sum(0)}));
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
