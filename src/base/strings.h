// What Python's str has and std::string lacks. Letters and spaces are those of ASCII, whatever the locale.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

// False for an empty text.
bool is_digits(std::string_view text);

std::string_view trimmed(std::string_view text);
std::string_view first_line(std::string_view text);
std::string lowered(std::string_view text);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

// Each piece is trimmed. An empty text has one piece.
std::vector<std::string> split(std::string_view text, char separator);

// For an element of XML or HTML, or an attribute in double quotes. The text must be valid and printable already.
std::string xml_escaped(std::string_view text);

}  // namespace opscope
