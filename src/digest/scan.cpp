#include "digest/scan.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "digest/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "digest/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "digest/block-inl.h"
#include "digest/checksum-inl.h"
#include "digest/decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {
namespace {

template <typename Format>
void add_groups(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally) {
  using Real = typename Format::Real;
  const auto* stored = reinterpret_cast<const typename Format::Stored*>(data);
  if constexpr (WidenedFirst<Format>) {
    HWY_ALIGN Real widened[kBlockSize];
    Format::widen(stored, count, widened);
    add_block<Native<Real>>(widened, first / kGroupSize, count / kGroupSize, tally);
  } else {
    add_block<Format>(stored, first / kGroupSize, count / kGroupSize, tally);
  }
}

// The rest of the group is filled with NaN, which only one count has to be corrected for.
template <typename Real>
void add_padded_group(Real* numbers, std::uint64_t first, std::size_t count, Tally& tally) {
  const Tag<Real> d;
  const auto begin = hn::Set(d, static_cast<Real>(first % kGroupSize));
  const auto end = hn::Add(begin, hn::Set(d, static_cast<Real>(count)));
  for (std::size_t i = 0; i < kGroupSize; i += kLanes<Real>) {
    const auto index = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<Real>(i)));
    const auto present = hn::And(hn::Ge(index, begin), hn::Lt(index, end));
    hn::Store(hn::IfThenElse(present, hn::Load(d, numbers + i), hn::NaN(d)), d, numbers + i);
  }
  const bool wary = tally.wary;
  add_block_with_care<Native<Real>>(numbers, first / kGroupSize, 1, tally);
  tally.nan -= kGroupSize - count;
  tally.wary = wary;
}

template <typename Format>
void add_partial_group(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally) {
  using Real = typename Format::Real;
  typename Format::Stored stored[kGroupSize] = {};
  std::memcpy(stored + first % kGroupSize, data, count * sizeof stored[0]);
  HWY_ALIGN Real numbers[kGroupSize];
  if constexpr (WidenedFirst<Format>) {
    Format::widen(stored, kGroupSize, numbers);
  } else {
    for (std::size_t i = 0; i < kGroupSize; i += kLanes<Real>) {
      hn::Store(Format::load(stored + i), Tag<Real>(), numbers + i);
    }
  }
  add_padded_group(numbers, first, count, tally);
}

struct Reader {
  void (*add_groups)(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally);
  void (*add_partial_group)(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally);
};

template <typename Format>
constexpr Reader kReader = {&add_groups<Format>, &add_partial_group<Format>};

Reader reader_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return kReader<Native<double>>;
    case DType::kFloat32: return kReader<Native<float>>;
    case DType::kFloat16: return kReader<Float16>;
    case DType::kBFloat16: return kReader<BFloat16>;
    case DType::kFloat8E4M3: return kReader<Float8E4M3>;
    case DType::kFloat8E5M2: return kReader<Float8E5M2>;
    case DType::kInt64: return kReader<Integer<std::int64_t>>;
    case DType::kInt32: return kReader<Integer<std::int32_t>>;
    case DType::kInt16: return kReader<Integer<std::int16_t>>;
    case DType::kInt8: return kReader<Integer<std::int8_t>>;
    case DType::kUInt64: return kReader<Integer<std::uint64_t>>;
    case DType::kUInt32: return kReader<Integer<std::uint32_t>>;
    case DType::kUInt16: return kReader<Integer<std::uint16_t>>;
    case DType::kBool: return kReader<Boolean>;
    default: return kReader<Integer<std::uint8_t>>;
  }
}

void scan_blocks(DType dtype, const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally) {
  const Reader reader = reader_of(dtype);
  const std::size_t bytes = traits(dtype).bytes;
  Checksum checksum;
  tally.count += count;
  while (count > 0) {
    std::size_t taken = 0;
    if (first % kGroupSize != 0 || count < kGroupSize) {
      taken = std::min(count, kGroupSize - first % kGroupSize);
      reader.add_partial_group(data, first, taken, tally);
    } else {
      taken = std::min(count - count % kGroupSize, kBlockSize - first % kBlockSize);
      reader.add_groups(data, first, taken, tally);
    }
    checksum.add(data, first * bytes, taken * bytes);
    data += taken * bytes;
    first += taken;
    count -= taken;
  }
  tally.checksum += checksum.total();
}

}  // namespace
}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::digest {

HWY_EXPORT(scan_blocks);

void scan(DType dtype, const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally) {
  HWY_DYNAMIC_DISPATCH(scan_blocks)(dtype, data, first, count, tally);
}

}  // namespace opscope::digest
#endif
