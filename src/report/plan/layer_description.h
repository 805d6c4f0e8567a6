#pragma once

#include <string>

#include "plan/balance/description.h"

namespace opscope::plan {

// As the JSON that `opscope balance` reads.
std::string layer_description_json(const LayerDescription& description);

}  // namespace opscope::plan
