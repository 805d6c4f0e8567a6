#include "report/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/utf8.h"

namespace opscope {
namespace {

constexpr std::size_t kPageWidth = 100;

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are control characters too.
    const bool is_high_control = byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (is_high_control) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else if (byte < 0x20 || byte == 0x7F) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += text[i];
    }
  }
  return valid_utf8(result);
}

std::string shortened(std::string_view text, std::size_t width) {
  std::size_t characters = 0;
  std::size_t cut = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (continues_character(text[i])) continue;
    if (characters + 3 == width) cut = i;
    if (++characters > width) return std::string(text.substr(0, cut)) + "...";
  }
  return std::string(text);
}

std::string paragraph(std::string_view label, std::string_view text) {
  const std::string clean = printable(text);
  std::string result(label);
  const std::size_t room = kPageWidth - label.size();
  std::string_view rest = clean;
  while (rest.size() > room) {
    std::size_t space = rest.rfind(' ', room);
    if (space == std::string_view::npos) space = rest.find(' ');
    if (space == std::string_view::npos) break;
    result.append(rest.substr(0, space)).append("\n").append(label.size(), ' ');
    rest.remove_prefix(space + 1);
  }
  return result.append(rest).append("\n");
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string list_steps(std::span<const std::uint64_t> steps) {
  constexpr int kMostRanges = 4;
  std::string result = steps.size() == 1 ? "step " : "steps ";
  std::size_t first = 0;
  for (int ranges = 0; first < steps.size() && ranges < kMostRanges; ++ranges) {
    std::size_t last = first;
    while (last + 1 < steps.size() && steps[last + 1] == steps[last] + 1) ++last;
    result += fmt::format("{}{}", first == 0 ? "" : ", ", steps[first]);
    if (last > first) result += fmt::format("-{}", steps[last]);
    first = last + 1;
  }
  return first < steps.size() ? fmt::format("{} and {} more", result, with_commas(steps.size() - first)) : result;
}

std::string list_ranks(std::span<const std::uint64_t> ranks) { return list_steps(ranks).replace(0, 4, "rank"); }

std::string short_path(std::string_view path) {
  static const std::string here = [] {
    std::error_code ignored;
    return std::filesystem::current_path(ignored).string() + "/";
  }();
  constexpr std::string_view kPackages = "-packages/";
  if (const auto found = path.rfind(kPackages); found != std::string_view::npos) {
    path.remove_prefix(found + kPackages.size());
  } else if (here.size() > 2 && path.starts_with(here)) {
    path.remove_prefix(here.size());
  }
  return printable(path);
}

std::string shell_quoted(std::string_view word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("+,-./:=@_").find(character) != std::string_view::npos;
  });
  if (is_plain) return std::string(word);
  std::string result = "'";
  for (const char character : word) result += character == '\'' ? "'\\''" : std::string(1, character);
  return result + "'";
}

}  // namespace opscope
