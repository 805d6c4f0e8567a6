#pragma once

#include <string>

#include "analysis/reproduce/reproduction.h"

namespace opscope {

// A Python script that needs only torch. It reads its tensors from its own name, with ".safetensors" for ".py".
// It exits with 1 if the op's result is not finite, 0 if it is, and 2 if the op cannot be run.
std::string reproducer_script(const Reproduction& reproduction);

}  // namespace opscope
