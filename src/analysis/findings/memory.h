// Memory that grows or runs out. docs/memory.md gives the rules.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/findings/kind.h"

namespace opscope {

// The tensors of the finding's line pile up from step to step.
struct Leak {
  static constexpr auto kKind = FindingKind::kLeak;
  std::uint64_t first_step = 0;
  std::uint64_t last_step = 0;
  std::uint64_t bytes = 0;  // by which it grew between the starts of those two steps
  std::uint64_t tensors = 0;

  std::uint64_t bytes_per_step() const { return bytes / (last_step - first_step); }
};

struct OutOfMemory {
  static constexpr auto kKind = FindingKind::kOutOfMemory;
  std::optional<std::uint64_t> requested_bytes;  // known for the host
  std::uint64_t alive_bytes = 0;
};

}  // namespace opscope
