#pragma once

#include <span>
#include <string>

#include "analysis/layers/layer_profile.h"

namespace opscope {

// As the JSON that `opscope balance` reads. Neighbours that take the same memory become one kind, with their median
// times.
std::string layer_description_json(const std::string& name, std::span<const LayerProfile> profiles);

}  // namespace opscope
