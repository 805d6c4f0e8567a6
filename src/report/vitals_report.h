#pragma once

#include <span>
#include <string>

#include "analysis/vitals.h"

namespace opscope {

// How each process ended, then the first one's vitals and those in which the others differ from it.
std::string vitals_text(std::span<const ProcessVitals> processes);
std::string vitals_json(std::span<const ProcessVitals> processes);

}  // namespace opscope
