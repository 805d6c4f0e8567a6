// The page of the planner's answers: time and memory of each layout, and its pipeline's timeline.
#pragma once

#include <span>
#include <string>

#include "plan/balance/balance.h"
#include "plan/cost/cost_model.h"

namespace opscope::html {

// `text` is the command's report, whose first line becomes the heading.
std::string estimates_page(const std::string& text, std::span<const plan::Estimate> estimates);

// The plan beside the best even split.
std::string balance_page(const std::string& text, const plan::Balance& balance);

}  // namespace opscope::html
