#pragma once

#include <string>
#include <vector>

namespace opscope {

// A command line with "***" for the values of options named like secrets, for URLs' passwords and for known tokens.
std::vector<std::string> mask_secrets(std::vector<std::string> words);

}  // namespace opscope
