#pragma once

#include <string>

#include "analysis/ranks/stall.h"

namespace opscope {

std::string stall_headline(const Stall& stall);
std::string stall_story(const Stall& stall);

}  // namespace opscope
