#pragma once

#include <cstdint>
#include <string_view>

namespace opscope {

enum class AutocastRule : std::uint8_t {
  kPromotes,      // the widest of its inputs decides
  kFollowsFirst,  // its first input decides
  kNarrows,
  kWidens,
};

// What torch.autocast("cuda") does with the op of this name, or with the composite that calls it.
AutocastRule autocast_rule(std::string_view qualified_name);

}  // namespace opscope
