#include "aten_patterns.h"

#include <ATen/ATen.h>

#include <unordered_map>

namespace opscope::torch_adapter {
namespace {

using device::kGroupSize;
using device::kLineWords;

constexpr std::int64_t kLow32 = 0xFFFFFFFF;
// Enough for a float32 tensor that is one slab.
constexpr std::int64_t kKnownKeys = 1 << 18;

at::Tensor times_mod_32(const at::Tensor& number, unsigned factor) {
  // As a signed factor it has the same low word, and the product cannot overflow.
  return number.mul(static_cast<std::int32_t>(factor)).bitwise_and_(kLow32);
}

// The copy waits, so that any stream may read the table afterwards.
template <class Number, class Entry>
at::Tensor make_table(std::int64_t size, c10::Device place, Entry entry) {
  std::vector<Number> numbers(size);
  for (std::int64_t i = 0; i < size; ++i) numbers[i] = static_cast<Number>(entry(i));
  return at::tensor(numbers, c10::CppTypeToScalarType<Number>::value).to(place);
}

}  // namespace

at::Tensor keys_of(const at::Tensor& numbers) {
  const auto fold = [](const at::Tensor& x, int bits) { return x.bitwise_right_shift(bits).bitwise_xor_(x); };
  const at::Tensor odd = numbers.mul(2).add_(1).bitwise_and_(kLow32);
  return fold(times_mod_32(fold(times_mod_32(fold(odd, 16), device::kMixFirst), 13), device::kMixSecond), 16);
}

struct SlabPatterns::Tables {
  at::Tensor keys;
  at::Tensor weights;
  at::Tensor buckets;
  at::Tensor byte_shifts;
  at::Tensor signs;  // for each byte of a key, the factors that its 8 bits stand for
};

const SlabPatterns::Tables& SlabPatterns::tables_on(c10::Device place) {
  // Never destroyed, since the device may be gone by then.
  static auto* const known = new std::unordered_map<c10::Device, Tables>;
  if (const auto found = known->find(place); found != known->end()) return found->second;
  const auto sign = [](std::int64_t i) { return (i / 8 >> i % 8 & 1) != 0 ? -1 : 1; };
  Tables tables{make_table<std::int64_t>(kKnownKeys, place, device::key_of).unsqueeze(1),
                make_table<std::int64_t>(kLineWords, place, device::weight_of),
                make_table<std::int64_t>(kGroupSize, place, [](std::int64_t i) { return i; }),
                make_table<std::int64_t>(4, place, [](std::int64_t i) { return 8 * i; }),
                make_table<float>(std::int64_t{256} * 8, place, sign).view({256, 8})};
  return known->emplace(place, std::move(tables)).first->second;
}

SlabPatterns::SlabPatterns(const Slab& slab, c10::Device place) : slab_(slab), tables_(tables_on(place)) {
  for (std::size_t index = slab.run_axes(); index < slab.axes.size(); ++index) {
    const std::int64_t size = slab.axes[index].size;
    const at::Tensor steps =
        at::arange(size, tables_.keys.options()).mul_(static_cast<std::int64_t>(slab.axes[index].index_stride));
    starts_ = (starts_.defined() ? steps.view({-1, 1, 1}) + starts_ : steps + slab.first_index).view({-1, 1});
  }
  group_keys_ = keys_for(kGroupSize);
}

at::Tensor SlabPatterns::keys_for(std::int64_t span) const {
  const std::int64_t in_period = slab_.period() / span;
  const std::int64_t count = slab_.padded_length() / span;
  if (starts_.defined()) {
    const at::Tensor firsts = starts_.div(slab_.period(), "floor").mul_(in_period);
    return keys_of(firsts + at::arange(count, starts_.options())).view({-1, 1});
  }
  const std::int64_t first = slab_.first_index / slab_.period() * in_period;
  if (first + count <= kKnownKeys) return tables_.keys.narrow(0, first, count);
  return keys_of(at::arange(first, first + count, tables_.keys.options())).view({-1, 1});
}

at::Tensor SlabPatterns::padded(const at::Tensor& numbers) const {
  const std::int64_t length = slab_.run_length();
  const std::int64_t period = slab_.period();
  const std::int64_t zeros = slab_.padded_length() - length;
  const at::Tensor runs = numbers.reshape({-1, length});
  if (slab_.runs_are_in_phase()) {
    const std::int64_t before = slab_.first_index % period;
    return (zeros == 0 ? runs : at::constant_pad_nd(runs, {before, zeros - before})).contiguous();
  }
  const at::Tensor places = at::arange(period, period + length + zeros, starts_.options()) - starts_.remainder(period);
  return at::constant_pad_nd(runs, {period, zeros}).gather(1, places);
}

at::Tensor SlabPatterns::sketch(at::Tensor numbers) const {
  numbers = padded(numbers).view({-1, kGroupSize});
  const at::Tensor shifts = times_mod_32(group_keys_, device::kShiftMultiplier).bitwise_right_shift_(27);
  numbers = numbers.gather(1, tables_.buckets.bitwise_xor(shifts));
  const at::Tensor bytes = group_keys_.bitwise_right_shift(tables_.byte_shifts).bitwise_and_(0xFF);
  return numbers.mul_(tables_.signs.index_select(0, bytes.view(-1)).view({-1, kGroupSize})).sum(0);
}

at::Tensor SlabPatterns::checksum(const at::Tensor& bits) const {
  at::Tensor words = padded(bits).view(-1);
  // A device faults on a word that is not aligned.
  if (reinterpret_cast<std::uintptr_t>(words.const_data_ptr()) % 4 != 0) words = words.clone();
  words = words.view(at::kInt).view({-1, kLineWords}).to(at::kLong).bitwise_and_(kLow32);
  const std::int64_t line = 4 * kLineWords / slab_.bytes;
  return words.mul_(line == kGroupSize ? group_keys_ : keys_for(line)).sum(0).mul_(tables_.weights).sum();
}

}  // namespace opscope::torch_adapter
