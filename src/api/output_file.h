#pragma once

#include <string>
#include <string_view>

namespace opscope {

// The file appears whole or not at all. Throws Error.
void write_atomically(const std::string& path, std::string_view text);

// Throws Error if the two paths lead to one file.
void refuse_to_replace(const std::string& input, const std::string& output);

}  // namespace opscope
