// Reading and writing, carried through to the end. Pipes and the files of /proc are read like any other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace opscope {

inline constexpr std::size_t kWholeFile = std::numeric_limits<std::size_t>::max();

// Throws an Error that names the path and the cause.
std::string read_file(const std::filesystem::path& file, std::size_t most_bytes = kWholeFile);

// For a file that need not be there.
std::optional<std::string> try_read_file(const std::filesystem::path& file, std::size_t most_bytes = kWholeFile);

// Of a small file, without the line's end. Empty if the file cannot be read.
std::string first_line_of(const std::filesystem::path& file);

// For a file that people save: see decoded_text() and with_plain_spaces(). Throws Error.
std::string read_text_file(const std::filesystem::path& file, std::size_t most_bytes = kWholeFile);

// Without an offset, at the descriptor's own position. Returns 0, or the number of the error.
[[nodiscard]] int write_all(int descriptor, std::string_view bytes, std::optional<std::uint64_t> offset = {}) noexcept;

}  // namespace opscope
