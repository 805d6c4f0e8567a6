// A dump has no times. Only the order of its keys says what ran when, and tools such as `jq -S` change that.
#pragma once

#include <vector>

#include "import/msprobe_entry.h"

namespace opscope {

// Keeps the order of one step's entries, or its reverse, if that fits their call numbers, modules and tensors.
// Otherwise makes one from those alone, and returns false if others would fit as well. `has_moved_keys`: the file's
// other keys are not where msprobe puts them.
[[nodiscard]] bool restore_order(std::vector<MsprobeEntry>& entries, bool has_moved_keys);

}  // namespace opscope
