#include "digest/scan.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>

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

constexpr std::size_t kPrefetchBytes = 8192;

template <typename Format>
void add_groups(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally, Stream& stream) {
  using Real = typename Format::Real;
  const auto* stored = reinterpret_cast<const typename Format::Stored*>(data);
  if constexpr (WidenedFirst<Format>) {
    HWY_ALIGN Real widened[kBlockSize];
    Format::widen(stored, count, widened);
    add_block<Native<Real>>(widened, first / kGroupSize, count / kGroupSize, tally);
    add_to_checksum(data, first * sizeof *stored, count * sizeof *stored, stream, tally);
  } else {
    add_block<Format>(stored, first / kGroupSize, count / kGroupSize, tally, &stream);
  }
}

template <typename Format>
void add_partial_group(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally) {
  using Real = typename Format::Real;
  if constexpr (std::is_same_v<Format, Native<Real>>) {
    tally.add_few(std::span(reinterpret_cast<const Real*>(data), count), first);
  } else {
    typename Format::Stored stored[kGroupSize] = {};
    std::memcpy(stored, data, count * sizeof stored[0]);
    HWY_ALIGN Real numbers[kGroupSize];
    if constexpr (WidenedFirst<Format>) {
      Format::widen(stored, count, numbers);
    } else {
      for (std::size_t i = 0; i < count; i += kLanes<Real>) {
        hn::Store(Format::load(stored + i), Tag<Real>(), numbers + i);
      }
    }
    tally.add_few(std::span<const Real>(numbers, count), first);
  }
}

struct Reader {
  void (*add_groups)(const std::byte* data, std::uint64_t first, std::size_t count, Tally& tally, Stream& stream);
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
  const auto take = [&](std::size_t taken) {
    data += taken * bytes;
    first += taken;
    count -= taken;
  };
  const auto take_partial_group = [&](std::size_t taken) HWY_ATTR {
    if (taken == 0) return;
    reader.add_partial_group(data, first, taken, tally);
    tally.checksum += checksum_by_words(data, first * bytes, taken * bytes);
    take(taken);
  };

  tally.count += count;
  take_partial_group(std::min<std::size_t>(count, -first % kGroupSize));
  if (count >= kGroupSize) {
    Stream stream;
    while (count >= kGroupSize) {
      const std::size_t taken = std::min(count - count % kGroupSize, kBlockSize - first % kBlockSize);
      stream.prefetch_distance = std::min((count - taken) * bytes, kPrefetchBytes);
      reader.add_groups(data, first, taken, tally, stream);
      take(taken);
    }
    tally.checksum += stream.line_sums.checksum();
  }
  take_partial_group(count);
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
