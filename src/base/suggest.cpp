#include "base/suggest.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/strings.h"

namespace opscope {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t substituted = diagonal + (character == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view word, std::span<const std::string_view> choices) {
  return suggest(word, choices, fmt::format("choose from {}", fmt::join(choices, ", ")));
}

std::string suggest(std::string_view word, std::span<const std::string_view> choices, std::string_view otherwise) {
  const auto distance = [&](std::string_view choice) { return edit_distance(lowered(word), lowered(choice)); };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest != choices.end() && distance(*nearest) <= std::max<std::size_t>(2, word.size() / 4)) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  return std::string(otherwise);
}

}  // namespace opscope
