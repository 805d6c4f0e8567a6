// The planner's commands. Each exits with 0 if the answer is that it fits, 1 if not, and 2 for trouble.
#pragma once

#include "cli/parser.h"

namespace opscope::cli {

int estimate_command(const Arguments& arguments);
int plan_command(const Arguments& arguments);
int balance_command(const Arguments& arguments);

}  // namespace opscope::cli
