#include "analysis/warning.h"

#include <algorithm>
#include <utility>

namespace opscope {

Warning reader_warning(std::string message) { return {.kind = WarningKind::kFromReader, .text = std::move(message)}; }

Warnings reader_warnings(std::span<const std::string> messages) {
  Warnings warnings(messages.size());
  std::ranges::transform(messages, warnings.begin(), reader_warning);
  return warnings;
}

void merge_into(Warnings& whole, const Warnings& part) {
  for (const Warning& warning : part) {
    if (std::ranges::count(whole, warning) == 0) whole.push_back(warning);
  }
}

}  // namespace opscope
