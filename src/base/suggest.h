#pragma once

#include <span>
#include <string>
#include <string_view>

namespace opscope {

// The end of a message about an unknown word: "did you mean 'show'?", or else "choose from run, show".
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace opscope
