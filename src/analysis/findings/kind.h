#pragma once

#include <cstdint>

namespace opscope {

// In the order in which a diagnosis tells them: an earlier kind may well be the cause of a later one.
enum class FindingKind : std::uint8_t {
  kNonFinite,
  kMissedCollective,
  kCrash,
  kBackwardError,
  kNoGradient,
  kBrokenLaw,
  kDivergence,
  kLeak,
  kOutOfMemory,
};

}  // namespace opscope
