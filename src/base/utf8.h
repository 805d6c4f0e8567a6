#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opscope {

inline bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// The length of the UTF-8 sequence that begins a text which is not empty. 0 if it is malformed, or XML forbids it.
std::size_t character_size(std::string_view text);

// With each byte that is no part of such a sequence written as an escape, like \xe9.
std::string valid_utf8(std::string_view text);

// A saved file's bytes as UTF-8 without a byte order mark, from UTF-8, UTF-16 or UTF-32. UTF-8 is not checked or
// copied; in the others, what is no character becomes U+FFFD.
std::string decoded_text(std::string bytes);

// Text that was pasted from a web page, a chat or a spreadsheet has no-break spaces, and spaces without width.
std::string with_plain_spaces(std::string text);

// A path or an argument need not be UTF-8, so JSON holds it as a list of numbers.
using Bytes = std::vector<unsigned char>;
inline Bytes bytes_of_text(std::string_view text) { return {text.begin(), text.end()}; }
inline std::string text_of_bytes(const Bytes& bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace opscope
