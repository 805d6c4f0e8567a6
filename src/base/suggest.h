#pragma once

#include <span>
#include <string>
#include <string_view>

namespace opscope {

// The end of a message about an unknown word: "did you mean 'show'?", or else "choose from run, show".
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

// The same, but with another ending if nothing is near, for choices that are too many to list.
std::string suggest(std::string_view word, std::span<const std::string_view> choices, std::string_view otherwise);

}  // namespace opscope
