// What a launch script passes to its program, found without running it.
#pragma once

#include "plan/input/shell_words.h"

namespace opscope::plan {

struct ShellArguments {
  std::vector<ShellWord> words;     // a value that only running the script would tell still starts with '$'
  std::vector<std::string> doubts;  // about what may be missing or too much
};

// Follows variables, arrays, defaults, and each `if` and `case` that tests known values. A file in which no program is
// given `needed_option` is a list of arguments, and then its unused variables count too.
ShellArguments shell_arguments(const std::string& text, const std::string& file, std::string_view needed_option);

}  // namespace opscope::plan
