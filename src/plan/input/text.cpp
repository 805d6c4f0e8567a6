#include "plan/input/text.h"

#include <sys/stat.h>

#include <cmath>

#include "base/files.h"
#include "base/numbers.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "base/suggest.h"
#include "base/utf8.h"
#include "plan/format.h"

namespace opscope::plan {
namespace {

constexpr std::size_t kLargestFile = std::size_t{16} << 20;

// Around a file that was copied out of Markdown. The end of its first line stays, so the others keep their numbers.
std::string_view without_fence(std::string_view text) {
  constexpr std::string_view kFence = "```";
  const std::string_view inner = trimmed(text);
  if (!inner.starts_with(kFence) || !inner.ends_with(kFence) || !contains(inner, "\n")) return text;
  text.remove_suffix(text.size() - text.rfind(kFence));
  return text.substr(text.find('\n', text.find(kFence)));
}

}  // namespace

std::string read_text(const std::string& path) {
  std::string bytes = read_file(path, kLargestFile + 1);
  if (bytes.size() > kLargestFile) fail("{} is over 16 MiB, too large for a description; is it a checkpoint?", path);
  const std::string saved = with_plain_spaces(decoded_text(std::move(bytes)));
  if (saved.find('\0') != std::string::npos) fail("{} is not a text file", path);
  const std::string text(without_fence(saved));
  if (trimmed(text).empty()) fail("{} is empty", path);
  return replaced(replaced(text, "\r\n", "\n"), "\r", "\n");
}

bool is_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

bool is_json_text(const std::string& source) { return trimmed(source).starts_with('{') && !is_file(source); }

std::optional<double> to_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

int parse_integer(std::string_view text, std::string_view what, int least, int most) {
  const std::optional<double> number = to_number(text);
  if (!number || *number != std::floor(*number) || *number < least) {
    fail("{} takes a whole number from {} up, not '{}'", what, least, text);
  }
  if (*number > most) fail("{} can be at most {}, not {}", what, most, text);
  return static_cast<int>(*number);
}

int parse_length(std::string_view text, std::string_view what, int most) {
  const std::string word = lowered(trimmed(text));
  const double unit = word.ends_with('k') ? 1 << 10 : word.ends_with('m') ? 1 << 20 : 0;
  const std::optional<double> count = unit > 0 ? to_number(word.substr(0, word.size() - 1)) : std::nullopt;
  return parse_integer(count ? fmt::format("{}", *count * unit) : text, what, 1, most);
}

bool parse_switch(std::string_view text, std::string_view what) {
  const std::string word = lowered(trimmed(text));
  if (is_one_of(word, {"on", "true", "yes", "1"})) return true;
  if (is_one_of(word, {"off", "false", "no", "0"})) return false;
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
