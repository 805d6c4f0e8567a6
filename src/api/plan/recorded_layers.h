#pragma once

#include <optional>
#include <string>

namespace opscope::plan {

// The layer description of a recording's first process. Nothing if the path is no recording; throws Error if that
// cannot tell.
std::optional<std::string> recorded_layers(const std::string& path);

}  // namespace opscope::plan
