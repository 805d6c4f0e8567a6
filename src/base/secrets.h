// The one step by which passwords, tokens and keys become "***" before text is stored or shown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

enum class TextKind : std::uint8_t {
  kName,   // of a file, op or module, which analyses go by, so a learned secret that happens to be part of it stays
  kProse,  // a message, an argument or a shell command
  kCode,   // a source line, where `key = self.k(x)` is no secret and `key = "abc"` may be
};

// Masking twice changes nothing more.
std::string mask_secrets(std::string_view text, TextKind kind = TextKind::kProse);

// For a value whose name is known, and whose end is too.
std::string mask_named_value(std::string_view name, std::string_view value);

std::vector<std::string> mask_command(std::vector<std::string> words);

// From now on, what this process's command line and environment give under the names of secrets is masked wherever it
// turns up. No other thread may change the environment meanwhile.
void learn_secrets();

}  // namespace opscope
