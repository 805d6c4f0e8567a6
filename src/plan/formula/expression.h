// The language of the cost model and of users' overrides: arithmetic, comparisons, and, or, not, and function calls.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope::plan {

struct Expression {
  enum class Kind { kNumber, kName, kCall };

  Kind kind = Kind::kNumber;
  double number = 0;
  std::string name;  // an operator is a call too
  std::vector<Expression> arguments;
  std::size_t position = 0;  // of a name, in the text
};

// A number may end in a unit of memory, as in 2GiB. `place` starts the message of the Error.
Expression parse_expression(std::string_view text, std::string_view place);

}  // namespace opscope::plan
