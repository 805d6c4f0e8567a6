#pragma once

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>

namespace opscope::torch_adapter {

struct Membership {
  const char* group = nullptr;  // its name
  std::uint32_t size = 0;
  std::optional<int> rank;  // of this process
};

// `argument` is a collective's group or its name. Empty if there is no such group, which the op itself will say.
Membership membership_in(const c10::IValue& argument);

}  // namespace opscope::torch_adapter
