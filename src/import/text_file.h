#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>

namespace opscope {

// The file's first bytes as UTF-8, without a byte order mark. UTF-16 is recognised and converted. Throws Error.
std::string read_text_file(const std::filesystem::path& file,
                           std::size_t most_bytes = std::numeric_limits<std::size_t>::max());

}  // namespace opscope
