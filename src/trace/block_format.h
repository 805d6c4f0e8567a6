// Every file of a trace is a header followed by blocks:
//
//   header   8 bytes "OPSCOPE\0"   u32 format version   u32 0
//   block    u32 payload length    u32 low half of the payload's XXH3-64    payload: whole records
//
// A length of 0 is space that was reserved and never written, and ends the file.
#pragma once

#include <xxhash.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace opscope {

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::size_t kLargestBlock = std::size_t{1} << 28;

struct FileHeader {
  std::array<char, 8> magic{'O', 'P', 'S', 'C', 'O', 'P', 'E', '\0'};
  std::uint32_t version = kFormatVersion;
  std::uint32_t reserved = 0;
};

struct BlockHeader {
  std::uint32_t length = 0;
  std::uint32_t checksum = 0;
};

inline std::uint32_t block_checksum(std::string_view payload) {
  return static_cast<std::uint32_t>(XXH3_64bits(payload.data(), payload.size()));
}

}  // namespace opscope
