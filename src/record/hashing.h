// Hashes for the tables that every op consults. Those are open-addressed, so the low bits must be well mixed.
#pragma once

#include <cstdint>

namespace opscope {

inline std::uint64_t mix_hash(std::uint64_t hash, std::uint64_t number) {
  const __uint128_t product = __uint128_t{hash ^ number ^ 0xA0761D6478BD642F} * 0x9E3779B97F4A7C15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

struct AddressHash {
  std::size_t operator()(const void* address) const { return mix_hash(0, reinterpret_cast<std::uintptr_t>(address)); }
};

}  // namespace opscope
