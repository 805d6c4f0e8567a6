// Hashes for tables in memory. Some are open-addressed, so the low bits must be well mixed.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope {

inline std::uint64_t mix_hash(std::uint64_t hash, std::uint64_t number) {
  const __uint128_t product = __uint128_t{hash ^ number ^ 0xA0761D6478BD642F} * 0x9E3779B97F4A7C15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

inline std::uint64_t hash_text(std::string_view text) { return std::hash<std::string_view>{}(text); }

struct AddressHash {
  std::size_t operator()(const void* address) const { return mix_hash(0, reinterpret_cast<std::uintptr_t>(address)); }
};

}  // namespace opscope
