#pragma once

#include <optional>
#include <string>

#include "plan/balance/description.h"

namespace opscope::plan {

// The layer description of a recording's first process. Nothing if the path is no recording; throws Error if that
// cannot tell.
std::optional<LayerDescription> recorded_layers(const std::string& path);

}  // namespace opscope::plan
