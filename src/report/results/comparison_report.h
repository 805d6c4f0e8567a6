#pragma once

#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

// The first line of the text.
std::string comparison_headline(const Comparison& comparison);

// The verdict first, then its evidence.
std::string comparison_text(const Comparison& comparison);

// An `opscope run` command, or the call of opscope.record() for a run that was recorded so.
std::string capture_command(const Capture& capture);

std::string comparison_json(const Comparison& comparison);

}  // namespace opscope
