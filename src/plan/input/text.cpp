#include "plan/input/text.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "base/file_descriptor.h"
#include "base/sizes.h"
#include "base/suggest.h"
#include "plan/format.h"

namespace opscope::plan {
namespace {

constexpr std::size_t kLargestFile = std::size_t{16} << 20;

void append_utf8(std::string& text, std::uint32_t code) {
  constexpr std::array<std::uint32_t, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  const int more = int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
  text += static_cast<char>(kLeads[more] | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) {
    const auto byte = [&](bool second) { return std::uint32_t{static_cast<unsigned char>(bytes[at + second])}; };
    return byte(!big_endian) << 8 | byte(big_endian);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    std::uint32_t code = unit(at);
    if (code >= 0xD800 && code < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(text, code);
  }
  return text;
}

std::string read_bytes(const std::string& path) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) throw system_failure("cannot read " + path, errno);
  std::string bytes;
  std::array<char, 65536> block{};
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0) throw system_failure("cannot read " + path, errno);
    bytes.append(block.data(), count);
    if (bytes.size() > kLargestFile) fail("{} is over 16 MiB, too large for a description; is it a checkpoint?", path);
  }
  return bytes;
}

}  // namespace

std::string read_text(const std::string& path) {
  std::string text = read_bytes(path);
  const bool big_endian = text.starts_with("\xFE\xFF") || (text.size() > 1 && text[0] == 0);
  if (big_endian || text.starts_with("\xFF\xFE") || (text.size() > 1 && text[1] == 0)) {
    text = from_utf16(text, big_endian);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) fail("{} is not a text file", path);
  if (trimmed(text).empty()) fail("{} is empty", path);
  return replaced(replaced(text, "\r\n", "\n"), "\r", "\n");
}

bool is_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

bool is_json_text(const std::string& source) { return trimmed(source).starts_with('{') && !is_file(source); }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& character : result) character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  return result;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (true) {
    const std::size_t at = text.find(separator);
    pieces.emplace_back(trimmed(text.substr(0, at)));
    if (at == std::string_view::npos) return pieces;
    text.remove_prefix(at + 1);
  }
}

std::optional<double> to_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || stop != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

int parse_integer(std::string_view text, std::string_view what, int least, int most) {
  const std::optional<double> number = to_number(text);
  if (!number || *number != std::floor(*number) || *number < least) {
    fail("{} takes a whole number from {} up, not '{}'", what, least, text);
  }
  if (*number > most) fail("{} can be at most {}, not {}", what, most, text);
  return static_cast<int>(*number);
}

bool parse_switch(std::string_view text, std::string_view what) {
  const std::string word = lowered(trimmed(text));
  if (word == "on" || word == "true" || word == "yes" || word == "1") return true;
  if (word == "off" || word == "false" || word == "no" || word == "0") return false;
  fail("{} takes on or off (true or false), not '{}'", what, text);
}

int parse_choice(std::string_view text, std::string_view what, std::span<const std::string_view> choices) {
  const std::string word = replaced(lowered(trimmed(text)), "_", "-");
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (word == replaced(lowered(choices[index]), "_", "-")) return static_cast<int>(index);
  }
  fail("{} cannot be '{}'; {}", what, text, suggest(text, choices));
}

double parse_memory(std::string_view text, std::string_view what, double bare_unit) {
  if (const std::optional<double> number = to_number(text)) {
    if (*number * bare_unit > 0) return *number * bare_unit;
  } else {
    std::string binary = lowered(trimmed(text));
    if (binary.ends_with('b')) binary.pop_back();
    try {
      return static_cast<double>(parse_size(binary));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the message below also says where the text stood
    }
  }
  fail("{} takes an amount of memory such as 80GiB or 56000MB, not '{}'", what, text);
}

}  // namespace opscope::plan
