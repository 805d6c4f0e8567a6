#include "trace/digest_codec.h"

#include <bit>

#include "trace/decoder.h"
#include "trace/encoder.h"

namespace opscope {
namespace {

constexpr std::uint8_t kNarrowExtremes = 1;  // min and max are floats
constexpr std::uint8_t kSparseSketch = 2;    // a mask tells which sums are stored; the others are 0
constexpr std::uint8_t kBrief = 4;
constexpr std::uint32_t kAllSums = 0xFFFFFFFF;
static_assert(kSketchSize == 32);

bool fits_float(double number) {
  return number >= -kLargestFloat32 && number <= kLargestFloat32 && static_cast<float>(number) == number;
}

// Returns the flags.
std::uint8_t read_counts(Decoder& in, Digest& digest) {
  for (auto* count : {&digest.count, &digest.nan, &digest.pos_inf, &digest.neg_inf, &digest.zero}) {
    *count = in.get<std::uint64_t>();
  }
  const auto flags = in.fixed<std::uint8_t>();
  digest.is_brief = (flags & kBrief) != 0;
  return flags;
}

}  // namespace

EncodedDigest::EncodedDigest(const Digest& digest) {
  std::uint32_t stored_sums = 0;
  for (std::size_t i = 0; i < kSketchSize; ++i) {
    stored_sums |= static_cast<std::uint32_t>(std::bit_cast<std::uint32_t>(digest.sketch[i]) != 0) << i;
  }
  const bool narrow = fits_float(digest.min) && fits_float(digest.max);
  const bool sparse = stored_sums != kAllSums;

  char* out = bytes_.data();
  for (const auto count : {digest.count, digest.nan, digest.pos_inf, digest.neg_inf, digest.zero}) {
    out = Encoder::write(out, count);
  }
  *out++ =
      static_cast<char>((narrow ? kNarrowExtremes : 0) | (sparse ? kSparseSketch : 0) | (digest.is_brief ? kBrief : 0));
  for (const double extreme : {digest.min, digest.max}) {
    out = narrow ? Encoder::write_fixed(out, static_cast<float>(extreme)) : Encoder::write_fixed(out, extreme);
  }
  out = Encoder::write_fixed(out, digest.mean);
  out = Encoder::write_fixed(out, digest.rms);
  out = Encoder::write_fixed(out, digest.checksum);
  out = Encoder::write(out, std::int64_t{digest.sketch_exponent});
  if (sparse) {
    out = Encoder::write_fixed(out, stored_sums);
    for (; stored_sums != 0; stored_sums &= stored_sums - 1) {
      out = Encoder::write_fixed(out, digest.sketch[std::countr_zero(stored_sums)]);
    }
  } else {
    out = Encoder::write_fixed(out, digest.sketch);
  }
  size_ = static_cast<std::size_t>(out - bytes_.data());
}

Digest decode_digest(std::string_view bytes) {
  Decoder in(bytes);
  Digest digest;
  const auto flags = read_counts(in, digest);
  for (double* extreme : {&digest.min, &digest.max}) {
    *extreme = (flags & kNarrowExtremes) != 0 ? in.fixed<float>() : in.fixed<double>();
  }
  digest.mean = in.fixed<double>();
  digest.rms = in.fixed<double>();
  digest.checksum = in.fixed<std::uint64_t>();
  digest.sketch_exponent = static_cast<std::int32_t>(in.get<std::int64_t>());
  if ((flags & kSparseSketch) == 0) {
    digest.sketch = in.fixed<decltype(digest.sketch)>();
    return digest;
  }
  for (auto stored_sums = in.fixed<std::uint32_t>(); stored_sums != 0; stored_sums &= stored_sums - 1) {
    digest.sketch[std::countr_zero(stored_sums)] = in.fixed<float>();
  }
  return digest;
}

Digest decode_digest_counts(std::string_view bytes) {
  Decoder in(bytes);
  Digest digest;
  read_counts(in, digest);
  return digest;
}

}  // namespace opscope
