// The checksum of a stretch of a tensor's logical bytes, whatever its type.
#if defined(OPSCOPE_DIGEST_CHECKSUM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_DIGEST_CHECKSUM_INL_H
#undef OPSCOPE_DIGEST_CHECKSUM_INL_H
#else
#define OPSCOPE_DIGEST_CHECKSUM_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "digest/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::digest::HWY_NAMESPACE {

static_assert(std::endian::native == std::endian::little);

// The weights are common to all lines, so each word of the line has a sum of its own and is weighted once, at the end.
class Checksum {
 public:
  HWY_INLINE Checksum() {
    for (std::size_t v = 0; v < kVectors; ++v) even_[v] = odd_[v] = hn::Zero(Tag<std::uint64_t>());
  }

  HWY_INLINE void add(const std::byte* data, std::uint64_t first_byte, std::size_t bytes) {
    std::uint64_t line = first_byte / kLineBytes;
    if (const std::size_t skipped = first_byte % kLineBytes; skipped != 0) {
      const std::size_t head = std::min(bytes, kLineBytes - skipped);
      add_partial_line(data, line++, skipped, head);
      data += head;
      bytes -= head;
    }
    while (bytes >= kLineBytes) {
      const std::size_t lines = std::min(bytes / kLineBytes, kBatchLines);
      add_lines(data, line, lines);
      line += lines;
      data += lines * kLineBytes;
      bytes -= lines * kLineBytes;
    }
    if (bytes != 0) add_partial_line(data, line, 0, bytes);
  }

  HWY_INLINE std::uint64_t total() const {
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
  static constexpr std::size_t kBatchLines = 64;
  using Sums = Vector<std::uint64_t>[kVectors];

  static HWY_INLINE void add_line(const std::byte* data, std::uint32_t key, Sums& even, Sums& odd) {
    const Tag<std::uint64_t> d;
    for (std::size_t v = 0; v < kVectors; ++v) {
#if HWY_TARGET == HWY_SCALAR
      std::uint32_t words[2];
      std::memcpy(words, data + v * sizeof words, sizeof words);
      even[v] = hn::Add(even[v], hn::Set(d, std::uint64_t{words[0]} * key));
      odd[v] = hn::Add(odd[v], hn::Set(d, std::uint64_t{words[1]} * key));
#else
      const Tag<std::uint32_t> words;
      const auto* from = reinterpret_cast<const std::uint8_t*>(data) + v * kLanes<std::uint8_t>;
      const auto pairs = hn::BitCast(d, hn::LoadU(Tag<std::uint8_t>(), from));
      const auto keys = hn::Set(words, key);
      even[v] = hn::Add(even[v], hn::MulEven(hn::BitCast(words, pairs), keys));
      odd[v] = hn::Add(odd[v], hn::MulEven(hn::BitCast(words, hn::ShiftRight<32>(pairs)), keys));
#endif
    }
  }

  HWY_INLINE void add_lines(const std::byte* data, std::uint64_t first_line, std::size_t lines) {
    HWY_ALIGN std::uint32_t keys[kBatchLines];
    for (std::size_t line = 0; line < lines; line += kLanes<std::uint32_t>) {
      hn::Store(keys_from(first_line + line), Tag<std::uint32_t>(), keys + line);
    }
#pragma GCC unroll 4
    for (std::size_t line = 0; line < lines; ++line) add_line(data + line * kLineBytes, keys[line], even_, odd_);
  }

  HWY_INLINE void add_partial_line(const std::byte* data, std::uint64_t line, std::size_t skipped, std::size_t bytes) {
    std::byte padded[kLineBytes] = {};
    std::memcpy(padded + skipped, data, bytes);
    add_line(padded, key_of(line), even_, odd_);
  }

  Sums even_;
  Sums odd_;
};

}  // namespace opscope::digest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
