#include "plan/input/node_maker.h"

#include <unordered_map>

#include "base/utf8.h"
#include "plan/format.h"

namespace opscope::plan {

Spot Spot::below(std::string_view key) const {
  // Every node below repeats it, so a huge key would multiply.
  constexpr std::size_t kLongestKeyShown = 80;
  std::size_t length = kLongestKeyShown;
  while (length > 0 && length < key.size() && continues_character(key[length])) --length;
  return {fmt::format("{}{}{}", path, path.empty() ? "" : ".", key.substr(0, length)), depth + 1};
}

Spot Spot::below(std::size_t index) const { return {fmt::format("{}[{}]", path, index), depth + 1}; }

DocumentNode NodeMaker::start(const Spot& spot, int line) {
  // YAML's aliases can nest without end, and multiply.
  constexpr int kDeepest = 64;
  constexpr int kMostNodes = 1'000'000;
  if (spot.depth > kDeepest || ++nodes_ > kMostNodes) fail("{} is nested too deeply or is too large", file_);
  if (spot.depth == 0) return {.place = file_};
  return {.place = fmt::format("{}{}: {}", file_, line > 0 ? fmt::format(":{}", line) : "", spot.path)};
}

void refuse_repeated_keys(const DocumentNode& map) {
  std::unordered_map<std::string_view, std::string_view> values;
  for (const DocumentNode& entry : map.children) {
    if (values.try_emplace(entry.key, entry.scalar).first->second != entry.scalar)
      entry.refuse("the key is given twice");
  }
}

}  // namespace opscope::plan
