// Text as people save and type it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace opscope::plan {

inline constexpr double kMiB = 1024.0 * 1024;
inline constexpr double kGiB = 1024 * kMiB;

// As UTF-8 with LF line ends, plain spaces and no byte-order mark, from UTF-8 or UTF-16.
std::string read_text(const std::string& path);

bool is_file(const std::string& path);

// As opposed to a path.
bool is_json_text(const std::string& source);

// Nothing, unless all of the text is one finite number.
std::optional<double> to_number(std::string_view text);

// In these, `what` starts the message of the Error.
int parse_integer(std::string_view text, std::string_view what, int least, int most = 1 << 30);
int parse_length(std::string_view text, std::string_view what, int most);  // 128k is 131,072 tokens
bool parse_switch(std::string_view text, std::string_view what);
int parse_choice(std::string_view text, std::string_view what, std::span<const std::string_view> choices);

// Bytes. Device memory is sold in binary units, so 80GB and 80 GiB are the same. A bare number counts `bare_unit`
// bytes, and is refused if that is 0.
double parse_memory(std::string_view text, std::string_view what, double bare_unit = 0);

}  // namespace opscope::plan
