#include "analysis/compare/align/sequence_diff.h"

#include <algorithm>
#include <unordered_map>

namespace opscope {
namespace {

using KeyList = std::span<const std::uint64_t>;

constexpr std::size_t kMostCells = 1 << 16;
constexpr int kDeepest = 12;

std::vector<Match> longest(KeyList a, KeyList b) {
  const std::size_t width = b.size() + 1;
  std::vector<std::uint16_t> lengths((a.size() + 1) * width);
  for (std::size_t i = a.size(); i-- > 0;) {
    for (std::size_t j = b.size(); j-- > 0;) {
      std::uint16_t* const cell = &lengths[i * width + j];
      *cell = a[i] == b[j] ? cell[width + 1] + 1 : std::max(cell[1], cell[width]);
    }
  }
  std::vector<Match> matches;
  for (std::size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    if (a[i] == b[j]) {
      matches.push_back({i++, j++});
    } else {
      ++(lengths[(i + 1) * width + j] >= lengths[i * width + j + 1] ? i : j);
    }
  }
  return matches;
}

// Pairs the k-th use of a key with its k-th use. Keys that both lists use equally often go first, being the safest.
std::vector<Match> by_occurrence(KeyList a, KeyList b) {
  struct Uses {
    std::size_t in_a = 0;
    std::size_t taken = 0;
    std::vector<std::size_t> in_b;
  };
  std::unordered_map<std::uint64_t, Uses> uses;
  for (const std::uint64_t key : a) ++uses[key].in_a;
  for (std::size_t j = 0; j < b.size(); ++j) uses[b[j]].in_b.push_back(j);
  const auto is_balanced = [](const Uses& use) { return use.in_a == use.in_b.size(); };
  const bool any_balanced = std::ranges::any_of(uses, [&](const auto& entry) { return is_balanced(entry.second); });
  std::vector<Match> matches;
  for (std::size_t i = 0; i < a.size(); ++i) {
    Uses& use = uses[a[i]];
    if (any_balanced ? is_balanced(use) : use.taken < use.in_b.size()) matches.push_back({i, use.in_b[use.taken++]});
  }
  return matches;
}

std::vector<Match> longest_increasing(const std::vector<Match>& matches) {
  std::vector<std::size_t> tails;
  std::vector<std::size_t> previous(matches.size());
  for (std::size_t i = 0; i < matches.size(); ++i) {
    const auto place =
        std::ranges::lower_bound(tails, matches[i].b, {}, [&](std::size_t tail) { return matches[tail].b; });
    previous[i] = place == tails.begin() ? i : *(place - 1);
    (place == tails.end() ? tails.emplace_back() : *place) = i;
  }
  std::vector<Match> result(tails.size());
  for (std::size_t k = result.size(), i = tails.empty() ? 0 : tails.back(); k-- > 0; i = previous[i])
    result[k] = matches[i];
  return result;
}

void diff(KeyList a, KeyList b, Match base, int depth, std::vector<Match>& out) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) {
    out.push_back({base.a++, base.b++});
    a = a.subspan(1);
    b = b.subspan(1);
  }
  if (a.empty() || b.empty() || depth == kDeepest) return;
  if (a.size() * b.size() <= kMostCells) {
    for (const Match match : longest(a, b)) out.push_back({base.a + match.a, base.b + match.b});
    return;
  }
  const std::vector<Match> anchors = longest_increasing(by_occurrence(a, b));
  Match from{0, 0};
  const auto fill_up_to = [&](Match to) {
    diff(a.subspan(from.a, to.a - from.a), b.subspan(from.b, to.b - from.b), {base.a + from.a, base.b + from.b},
         depth + 1, out);
    from = {to.a + 1, to.b + 1};
  };
  for (const Match anchor : anchors) {
    fill_up_to(anchor);
    out.push_back({base.a + anchor.a, base.b + anchor.b});
  }
  if (!anchors.empty()) fill_up_to({a.size(), b.size()});
}

}  // namespace

std::vector<Match> common_subsequence(KeyList a, KeyList b) {
  std::vector<Match> matches;
  diff(a, b, {0, 0}, 0, matches);
  return matches;
}

}  // namespace opscope
