#pragma once

#include <string>
#include <string_view>

namespace opscope {

// The file appears whole or not at all. Throws Error.
void write_atomically(const std::string& path, std::string_view text);

}  // namespace opscope
