#pragma once

#include <span>

#include "ops/op_meaning.h"

namespace opscope {

// Names stand between spaces. One with a * at either end stands for a family.
struct OpRow {
  std::string_view names;  // torch's; without a namespace for ATen's, and without a final underscore
  OpMeaning meaning;
  std::string_view foreign_names;  // in Paddle's and msprobe's dumps, where they differ
};

// Every row that names an op adds what it says. Where two disagree, the earlier wins, and a name before a family.
std::span<const OpRow> op_table();

}  // namespace opscope
