#pragma once

#include <string_view>

namespace opscope {

// One line on stderr. Standard output belongs to the recorded program.
void warn(std::string_view message) noexcept;

}  // namespace opscope
