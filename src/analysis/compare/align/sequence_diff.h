#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opscope {

struct Match {
  std::size_t a;
  std::size_t b;

  bool operator==(const Match&) const = default;
};

// A long common subsequence, in order. It is the longest for short lists, and takes about linear time for long ones.
std::vector<Match> common_subsequence(std::span<const std::uint64_t> a, std::span<const std::uint64_t> b);

}  // namespace opscope
