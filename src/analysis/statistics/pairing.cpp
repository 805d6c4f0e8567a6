#include "analysis/statistics/pairing.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <unordered_map>

#include "base/hashing.h"

namespace opscope {
namespace {

// Without the suffixes that Paddle's mixed precision adds.
std::string plain_tensor_name(const Trace& trace, const Label& label) {
  std::string name(trace.text(label.name));
  for (const std::string_view suffix : {".cast_fp16", ".cast_bf16", ".cast_fp32"}) {
    for (auto at = name.find(suffix); at != std::string::npos; at = name.find(suffix)) name.erase(at, suffix.size());
  }
  return name;
}

// A tensor as the alignment sees it.
struct Item {
  std::size_t index = 0;
  std::uint64_t key = 0;  // of its op's name, its direction and its size
  bool is_glue = false;
  bool is_cast = false;
};
using Items = std::span<const Item>;

std::vector<Item> items_of(const LoggedRun& run) {
  std::vector<Item> types;
  types.reserve(run.trace.op_types.size());
  for (const OpType& type : run.trace.op_types) {
    const OpMeaning meaning = meaning_of_foreign(run.trace.text(type.name));
    types.push_back({0, hash_text(meaning.name), run.is_glue[types.size()], meaning.role == OpRole::kCast});
  }
  std::vector<Item> items;
  items.reserve(run.tensors.size());
  for (const LoggedTensor& tensor : run.tensors) {
    Item item = types[tensor.op->type];
    item.index = items.size();
    item.key = mix_hash(mix_hash(item.key, tensor.count), tensor.op->phase == Phase::kBackward ? 1 : 0);
    items.push_back(item);
  }
  return items;
}

// The fewest items to pass over on each side, after which three in a row agree.
std::optional<std::pair<std::size_t, std::size_t>> resynchronize(Items left, Items right) {
  static constexpr std::size_t kRun = 3;
  const auto run_hash = [](Items items) {
    std::uint64_t hash = 0;
    for (const Item& item : items.first(std::min(kRun, items.size()))) hash = mix_hash(hash, item.key);
    return hash;
  };
  std::unordered_map<std::uint64_t, std::size_t> in_left;
  std::unordered_map<std::uint64_t, std::size_t> in_right;
  for (std::size_t skip = 0; skip < std::max(left.size(), right.size()); ++skip) {
    if (skip < left.size()) {
      const std::uint64_t hash = run_hash(left.subspan(skip));
      if (const auto found = in_right.find(hash); found != in_right.end()) return std::pair{skip, found->second};
      in_left.try_emplace(hash, skip);
    }
    if (skip < right.size()) {
      const std::uint64_t hash = run_hash(right.subspan(skip));
      if (const auto found = in_left.find(hash); found != in_left.end()) return std::pair{found->second, skip};
      in_right.try_emplace(hash, skip);
    }
  }
  return std::nullopt;
}

std::size_t repeats(Items items) {
  const auto other = std::ranges::find_if(items, [&](const Item& item) { return item.key != items.front().key; });
  return static_cast<std::size_t>(other - items.begin());
}

// Removes the items before the one with this index from the front, and returns them.
Items take_before(Items& items, std::size_t index) {
  const auto end = std::ranges::find_if(items, [&](const Item& item) { return item.index >= index; });
  const Items head(items.begin(), end);
  items = items.subspan(head.size());
  return head;
}

class Pairing {
 public:
  Pairing(const LoggedRun& reference, const LoggedRun& candidate)
      : reference_(reference),
        candidate_(candidate),
        partners_(candidate.tensors.size()),
        is_taken_(reference.tensors.size()) {}

  void pair_step(Items reference, Items candidate) {
    pair_by_name(reference, candidate);
    std::vector<Item> left;
    std::vector<Item> right;
    std::ranges::copy_if(reference, std::back_inserter(left),
                         [&](const Item& item) { return !item.is_glue && !is_taken_[item.index]; });
    std::ranges::copy_if(candidate, std::back_inserter(right),
                         [&](const Item& item) { return !item.is_glue && !is_paired(item); });
    Items left_rest = left;
    Items right_rest = right;
    while (!left_rest.empty() && !right_rest.empty()) {
      std::pair<std::size_t, std::size_t> passed;
      if (left_rest.front().key == right_rest.front().key) {
        // Where one run repeats an op more often than the other, the order does not tell which call is extra.
        passed = {repeats(left_rest), repeats(right_rest)};
        for (std::size_t i = 0; passed.first == passed.second && i < passed.first; ++i) {
          pair_gap(take_before(reference, left_rest[i].index), take_before(candidate, right_rest[i].index));
          join(left_rest[i], right_rest[i], true);
        }
      } else {
        passed = resynchronize(left_rest, right_rest).value_or(std::pair{left_rest.size(), right_rest.size()});
      }
      left_rest = left_rest.subspan(passed.first);
      right_rest = right_rest.subspan(passed.second);
    }
    pair_gap(reference, candidate);
  }

  std::vector<Partner> partners() && { return std::move(partners_); }

 private:
  bool is_paired(const Item& candidate) const { return partners_[candidate.index].index != Partner::kNone; }

  void join(const Item& reference, const Item& candidate, bool is_certain) {
    partners_[candidate.index] = {reference.index, is_certain};
    is_taken_[reference.index] = true;
  }

  // Static graphs name every tensor, and may run their ops in another order.
  void pair_by_name(Items reference, Items candidate) {
    const auto named_key = [](const LoggedRun& run, const Item& item) -> std::uint64_t {
      const Label* const label = run.trace.label(*run.tensors[item.index].value);
      return label == nullptr ? 0 : mix_hash(item.key, hash_text(plain_tensor_name(run.trace, *label)));
    };
    std::unordered_map<std::uint64_t, std::vector<const Item*>> waiting;  // the next one last
    for (const Item& item : reference | std::views::reverse) {
      if (const auto key = named_key(reference_, item); key != 0) waiting[key].push_back(&item);
    }
    for (const Item& item : candidate) {
      const auto found = waiting.find(named_key(candidate_, item));
      if (found == waiting.end() || found->second.empty()) continue;
      join(*found->second.back(), item, !item.is_cast);
      found->second.pop_back();
    }
  }

  bool look_alike(const Item& reference, const Item& candidate) const {
    const LoggedTensor& left = reference_.tensors[reference.index];
    const LoggedTensor& right = candidate_.tensors[candidate.index];
    const bool may_be_scaled = right.op->phase == Phase::kBackward && left.magnitude() > 0 && right.magnitude() > 0;
    const double scale = may_be_scaled ? std::exp2(std::round(std::log2(right.magnitude() / left.magnitude()))) : 1;
    return std::abs(right.max - scale * left.max) + std::abs(right.min - scale * left.min) <= 0.05 * right.magnitude();
  }

  // Between two anchors, ops that occur equally often pair in order, and others only with their like.
  void pair_gap(Items reference, Items candidate) {
    constexpr std::size_t kLookAhead = 8;
    const auto is_open = [&](const Item& item) { return !is_taken_[item.index]; };
    if (std::ranges::none_of(reference, is_open)) return;
    std::unordered_map<std::uint64_t, std::pair<std::vector<Item>, std::vector<Item>>> groups;
    for (const Item& item : reference) {
      if (is_open(item)) groups[item.key].first.push_back(item);
    }
    for (const Item& item : candidate) {
      if (!is_paired(item)) groups[item.key].second.push_back(item);
    }
    for (const auto& [key, group] : groups) {
      const bool is_certain = group.first.size() == group.second.size() && !group.first.front().is_cast;
      Items rest = group.first;
      for (const Item& item : group.second) {
        const Items near = rest.first(std::min(kLookAhead, rest.size()));
        const auto found =
            std::ranges::find_if(near, [&](const Item& other) { return is_certain || look_alike(other, item); });
        if (found == near.end()) continue;
        join(*found, item, is_certain);
        rest = rest.subspan(static_cast<std::size_t>(found - near.begin()) + 1);
      }
    }
  }

  const LoggedRun& reference_;
  const LoggedRun& candidate_;
  std::vector<Partner> partners_;
  std::vector<bool> is_taken_;
};

}  // namespace

LoggedRun::LoggedRun(const Trace& source) : trace(source), tensors(list_logged_tensors(source)) {
  for (const OpType& type : trace.op_types) {
    // A recording too is named as dumps are, since it may be held against one.
    const OpRole role = meaning_of_foreign(trace.text(type.name)).role;
    is_glue.push_back(role == OpRole::kCast || role == OpRole::kScale || role == OpRole::kLossScaling);
  }
}

std::vector<Partner> pair_tensors(const LoggedRun& reference, const LoggedRun& candidate) {
  const std::vector<Item> left = items_of(reference);
  const std::vector<Item> right = items_of(candidate);
  Pairing pairing(reference, candidate);
  for (Items rest = right; !rest.empty();) {
    const std::uint64_t step = candidate.tensors[rest.front().index].op->step;
    const auto in_step = [step](const LoggedRun& run, Items items) {
      return Items(std::ranges::equal_range(items, step, {},
                                            [&](const Item& item) { return run.tensors[item.index].op->step; }));
    };
    const Items own = in_step(candidate, rest);
    pairing.pair_step(in_step(reference, left), own);
    rest = rest.subspan(own.size());
  }
  return std::move(pairing).partners();
}

}  // namespace opscope
