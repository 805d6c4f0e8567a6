#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope {

// Bytes, from "500MB", "2 GiB", "1.5g" or "4096". GB is decimal; GiB and a bare G are binary. Throws Error.
std::uint64_t parse_size(std::string_view text);

// "1.5 GiB"
std::string size_text(std::uint64_t bytes);

}  // namespace opscope
