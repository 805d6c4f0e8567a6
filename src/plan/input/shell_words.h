// A shell script cut into commands and words, with nothing expanded.
#pragma once

#include <string>
#include <vector>

namespace opscope::plan {

// Without its quotes. Blanks end a word even within them, so that ARGS="--a 1" opens up.
struct ShellWord {
  std::string text;
  int line = 0;
  bool continues = false;  // quotes or an array's brackets tie it to the word before
};

// The ";;" that ends an arm of a `case` is a command of its own.
using ShellCommand = std::vector<ShellWord>;

std::vector<ShellCommand> shell_commands(const std::string& text, const std::string& file);

}  // namespace opscope::plan
