#pragma once

#include <string>

#include "analysis/crash.h"

namespace opscope {

// "The program raised ValueError in step 3, at train.py:7."
std::string crash_line(const Crash& crash, bool with_rank);

std::string crash_story(const Crash& crash, bool with_rank);

}  // namespace opscope
