#pragma once

#include <array>
#include <string_view>

#include "digest/digest.h"

namespace opscope {

// A digest as a trace stores it, without loss.
class EncodedDigest {
 public:
  explicit EncodedDigest(const Digest& digest);
  std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 256> bytes_;
  std::size_t size_;
};

// These throw MalformedRecord.
Digest decode_digest(std::string_view bytes);
Digest decode_digest_counts(std::string_view bytes);  // quicker, and fills in only the counts and is_brief

}  // namespace opscope
