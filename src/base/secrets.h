#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope {

// A command line with "***" for the values of options named like secrets, for URLs' passwords and for known tokens.
std::vector<std::string> mask_secrets(std::vector<std::string> words);

// The same for the words of a message or of a shell's script.
std::string mask_secrets_in_text(std::string_view text);

}  // namespace opscope
