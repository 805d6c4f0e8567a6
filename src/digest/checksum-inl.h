// The checksum of a stretch of a tensor's logical bytes, whatever its type.
#if defined(OPSCOPE_DIGEST_CHECKSUM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_CHECKSUM_INL_H
#undef OPSCOPE_DIGEST_CHECKSUM_INL_H
#else
#define OPSCOPE_DIGEST_CHECKSUM_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "digest/tally.h"
#include "digest/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

static_assert(std::endian::native == std::endian::little);

// The weights are common to all lines, so each word of the line has a sum of its own and is weighted once, at the end.
class LineSums {
 public:
  HWY_INLINE LineSums() {
    for (std::size_t v = 0; v < kVectors; ++v) even_[v] = odd_[v] = hn::Zero(Tag<std::uint64_t>());
  }

  HWY_INLINE void add_line(const void* line, std::uint32_t key) {
    const Tag<std::uint64_t> d;
    for (std::size_t v = 0; v < kVectors; ++v) {
      const auto* from = static_cast<const std::uint8_t*>(line) + v * sizeof(std::uint64_t) * kLanes<std::uint64_t>;
#if HWY_TARGET == HWY_SCALAR
      std::uint32_t words[2];
      std::memcpy(words, from, sizeof words);
      even_[v] = hn::Add(even_[v], hn::Set(d, std::uint64_t{words[0]} * key));
      odd_[v] = hn::Add(odd_[v], hn::Set(d, std::uint64_t{words[1]} * key));
#else
      const Tag<std::uint32_t> words;
      const auto pairs = hn::BitCast(d, hn::LoadU(Tag<std::uint8_t>(), from));
      const auto keys = hn::Set(words, key);
      even_[v] = hn::Add(even_[v], hn::MulEven(hn::BitCast(words, pairs), keys));
      odd_[v] = hn::Add(odd_[v], hn::MulEven(hn::BitCast(words, hn::ShiftRight<32>(pairs)), keys));
#endif
    }
  }

  HWY_INLINE void add(const LineSums& other) {
    for (std::size_t v = 0; v < kVectors; ++v) {
      even_[v] = hn::Add(even_[v], other.even_[v]);
      odd_[v] = hn::Add(odd_[v], other.odd_[v]);
    }
  }

  HWY_INLINE std::uint64_t checksum() const {
    const Tag<std::uint64_t> d;
    HWY_ALIGN std::uint64_t even[kLineWords / 2];
    HWY_ALIGN std::uint64_t odd[kLineWords / 2];
    for (std::size_t v = 0; v < kVectors; ++v) {
      hn::Store(even_[v], d, even + v * kLanes<std::uint64_t>);
      hn::Store(odd_[v], d, odd + v * kLanes<std::uint64_t>);
    }
    std::uint64_t sum = 0;
    for (std::size_t pair = 0; pair < kLineWords / 2; ++pair) {
      sum += even[pair] * kWordWeights[2 * pair] + odd[pair] * kWordWeights[2 * pair + 1];
    }
    return sum;
  }

 private:
  static constexpr std::size_t kVectors = kLineWords / 2 / kLanes<std::uint64_t>;

  Vector<std::uint64_t> even_[kVectors];
  Vector<std::uint64_t> odd_[kVectors];
};

// What the loops over a tensor's own bytes share.
struct Stream {
  // An implicit constructor would not be compiled for the target.
  HWY_INLINE Stream() {}

  LineSums line_sums;
  // The CPU's prefetcher does not run far enough ahead of loops this busy.
  std::size_t prefetch_distance = 0;
};

// For a few bytes, which may begin and end inside a word.
inline HWY_NOINLINE std::uint64_t checksum_by_words(const std::byte* data, std::uint64_t first_byte,
                                                    std::size_t bytes) {
  std::uint64_t checksum = 0;
  while (bytes > 0) {
    std::size_t at = first_byte % kLineBytes;
    const std::size_t taken = std::min(bytes, kLineBytes - at);
    const std::size_t end = at + taken;
    std::uint64_t sum = 0;
    const auto add_byte = [&] {
      sum += (std::to_integer<std::uint64_t>(*data++) << (8 * (at % 4))) * kWordWeights[at / 4];
    };
    for (; at < end && at % 4 != 0; ++at) add_byte();
    for (; at + 4 <= end; at += 4, data += 4) {
      std::uint32_t word = 0;
      std::memcpy(&word, data, 4);
      sum += word * kWordWeights[at / 4];
    }
    for (; at < end; ++at) add_byte();
    checksum += sum * key_of(first_byte / kLineBytes);
    first_byte += taken;
    bytes -= taken;
  }
  return checksum;
}

// Whole lines go into the stream, and the bytes around them straight into the tally.
inline HWY_NOINLINE void add_to_checksum(const void* stretch, std::uint64_t first_byte, std::size_t bytes,
                                         Stream& stream, Tally& tally) {
  const auto* data = static_cast<const std::byte*>(stretch);
  std::size_t at = std::min<std::size_t>(bytes, -first_byte % kLineBytes);
  tally.checksum += checksum_by_words(data, first_byte, at);

  constexpr std::size_t kBatchLines = 64;
  LineSums added;
  while (bytes - at >= kLineBytes) {
    const std::size_t lines = std::min((bytes - at) / kLineBytes, kBatchLines);
    HWY_ALIGN std::uint32_t keys[kBatchLines];
    store_keys((first_byte + at) / kLineBytes, lines, keys);
    for (std::size_t line = 0; line < lines; ++line, at += kLineBytes) {
      hwy::Prefetch(data + at + stream.prefetch_distance);
      added.add_line(data + at, keys[line]);
    }
  }
  stream.line_sums.add(added);
  tally.checksum += checksum_by_words(data + at, first_byte + at, bytes - at);
}

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
