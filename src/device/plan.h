// Which kernel digests a tensor, and how tensors share a launch.
#pragma once

#include <compare>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "device/tasks.h"

namespace opscope::device {

struct Kernel {
  Walk walk = Walk::kGeneral;
  Encoding encoding{};  // the general kernel takes them all

  auto operator<=>(const Kernel&) const = default;
};

std::vector<Kernel> every_kernel();

// "general", or a walk and a type, such as "dense bfloat16".
std::string name_of(Kernel kernel);

struct Plan {
  Kernel kernel;
  std::variant<Job, Span, Rows> task;
  Signed tiles = 0;     // more blocks than this would have nothing to do
  unsigned result = 0;  // which of the launch's Sums it fills
};

Plan best_plan(const Job& job);
Plan general_plan(const Job& job);

// Calls `launch` with the parameter and the number of blocks of each launch that it takes to carry out `plans`, which
// are for one kernel. The device runs `resident_blocks` of that kernel at once.
void pack_launches(std::span<const Plan> plans, Sums* sums, int resident_blocks,
                   const std::function<void(void* parameter, unsigned blocks)>& launch);

}  // namespace opscope::device
