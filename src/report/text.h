// Words and numbers as every text report writes them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace opscope {

// With control characters written as escapes, so that users' text cannot drive a terminal. So are bytes that are not
// UTF-8.
std::string printable(std::string_view text);

// At most `width` characters, the last of them "..." if it had to be cut.
std::string shortened(std::string_view text, std::size_t width);

// `label`, then the text broken into lines that start below its first word. Ends with a newline.
std::string paragraph(std::string_view label, std::string_view text);

std::string with_commas(std::uint64_t number);

// "1 step", "1,200 steps"
std::string counted(std::uint64_t number, std::string_view noun);

// "step 3", "steps 0-4, 7 and 12 more". The steps are in order.
std::string list_steps(std::span<const std::uint64_t> steps);

// The same for "rank 3" and "ranks 0-2".
std::string list_ranks(std::span<const std::uint64_t> ranks);

// Relative to the working directory or to site-packages, if it lies in either.
std::string short_path(std::string_view path);

// As one word of a shell command.
std::string shell_quoted(std::string_view word);

}  // namespace opscope
