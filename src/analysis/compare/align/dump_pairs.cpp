#include "analysis/compare/align/dump_pairs.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "analysis/compare/align/sequence_diff.h"
#include "analysis/compare/measure/difference.h"
#include "base/hashing.h"
#include "trace/dump_order.h"

namespace opscope {
namespace {

// An output as the alignment sees it.
struct Item {
  const LoggedTensor* output = nullptr;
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
    types.push_back({nullptr, hash_text(meaning.name), run.is_glue[types.size()], meaning.role == OpRole::kCast});
  }
  std::vector<Item> items;
  items.reserve(run.outputs.size());
  for (const LoggedTensor& output : run.outputs) {
    Item& item = items.emplace_back(types[output.op->type]);
    item.output = &output;
    item.key = mix_hash(mix_hash(item.key, output.count), output.op->phase == Phase::kBackward ? 1 : 0);
  }
  return items;
}

// 0 for an output without a name. Paddle's mixed precision adds suffixes.
std::uint64_t named_key(const Trace& trace, const Item& item) {
  const Label* const label = trace.label(*item.output->value);
  if (label == nullptr) return 0;
  std::string name(trace.text(label->name));
  for (const std::string_view suffix : {".cast_fp16", ".cast_bf16", ".cast_fp32"}) {
    for (auto at = name.find(suffix); at != std::string::npos; at = name.find(suffix)) name.erase(at, suffix.size());
  }
  return mix_hash(item.key, hash_text(name));
}

// By the key of its entry in an msprobe dump. A parameter's gradient has a name, which other modules' have too.
std::uint64_t entry_key(const Trace& trace, const Item& item) {
  const std::uint64_t name = named_key(trace, item);
  if (name != 0) return mix_hash(name, hash_text(trace.text(trace.modules[item.output->op->module].path)));
  return trace.dump_format() == "msprobe" ? mix_hash(item.key, item.output->value->storage) : 0;
}

// Where one run repeats an op more often than the other, the order does not tell which call is extra. So a key also
// says how many of its like stand in a row, and which of them it is.
std::vector<std::uint64_t> keys_in_rows(Items items) {
  std::vector<std::uint64_t> keys;
  keys.reserve(items.size());
  while (!items.empty()) {
    const std::uint64_t key = items.front().key;
    const Items row(items.begin(), std::ranges::find_if(items, [&](const Item& item) { return item.key != key; }));
    for (std::size_t i = 0; i < row.size(); ++i) keys.push_back(mix_hash(mix_hash(key, row.size()), i));
    items = items.subspan(row.size());
  }
  return keys;
}

// Removes the items before this one from the front, and returns them.
Items take_before(Items& items, const Item& end) {
  const Items head(items.begin(), std::ranges::find(items, end.output, &Item::output));
  items = items.subspan(head.size());
  return head;
}

class DumpAligner {
 public:
  explicit DumpAligner(DumpPairs& pairs) : pairs_(pairs), is_taken_(pairs.reference.outputs.size()) {}

  void pair_step(Items reference, Items candidate) {
    if (has_lost_order(pairs_.reference.trace) || has_lost_order(pairs_.candidate.trace)) {
      pair_by(entry_key, reference, candidate);
      return;
    }
    pair_by(named_key, reference, candidate);
    std::vector<Item> theirs;
    std::vector<Item> ours;
    std::ranges::copy_if(reference, std::back_inserter(theirs),
                         [&](const Item& item) { return !item.is_glue && !is_taken(item); });
    std::ranges::copy_if(candidate, std::back_inserter(ours),
                         [&](const Item& item) { return !item.is_glue && partner(item).output == nullptr; });
    for (const Match match : common_subsequence(keys_in_rows(theirs), keys_in_rows(ours))) {
      pair_gap(take_before(reference, theirs[match.a]), take_before(candidate, ours[match.b]));
      join(theirs[match.a], ours[match.b], true);
    }
    pair_gap(reference, candidate);
  }

 private:
  static std::size_t position(const LoggedRun& run, const Item& item) {
    return static_cast<std::size_t>(item.output - run.outputs.data());
  }
  bool is_taken(const Item& reference) const { return is_taken_[position(pairs_.reference, reference)]; }
  DumpPairs::Partner& partner(const Item& candidate) { return pairs_.partners[position(pairs_.candidate, candidate)]; }

  void join(const Item& reference, const Item& candidate, bool is_certain) {
    partner(candidate) = {reference.output, is_certain};
    is_taken_[position(pairs_.reference, reference)] = true;
  }

  // Static graphs name every tensor, and may run their ops in another order.
  void pair_by(const auto& key_of, Items reference, Items candidate) {
    std::unordered_map<std::uint64_t, std::vector<const Item*>> waiting;  // the next one last
    for (const Item& item : reference | std::views::reverse) {
      if (const auto key = key_of(pairs_.reference.trace, item); key != 0) waiting[key].push_back(&item);
    }
    for (const Item& item : candidate) {
      const auto found = waiting.find(key_of(pairs_.candidate.trace, item));
      if (found == waiting.end() || found->second.empty()) continue;
      join(*found->second.back(), item, !item.is_cast);
      found->second.pop_back();
    }
  }

  // The loss scale is not known yet, and may be any power of two.
  bool look_alike(const LoggedTensor& reference, const LoggedTensor& candidate) const {
    const double ratio = candidate.magnitude() / reference.magnitude();
    const bool may_be_scaled = candidate.op->phase == Phase::kBackward && std::isnormal(ratio);
    const auto difference =
        measure_least_difference(pairs_.reference.trace, *reference.value, pairs_.candidate.trace, *candidate.value,
                                 may_be_scaled ? std::exp2(std::round(std::log2(ratio))) : 1);
    return difference && difference->error <= kSmallError;
  }

  // Between two matches, ops that occur equally often pair in order, and others only with their like.
  void pair_gap(Items reference, Items candidate) {
    constexpr std::size_t kLookAhead = 8;
    if (std::ranges::all_of(reference, [&](const Item& item) { return is_taken(item); })) return;
    std::unordered_map<std::uint64_t, std::pair<std::vector<Item>, std::vector<Item>>> groups;
    for (const Item& item : reference) {
      if (!is_taken(item)) groups[item.key].first.push_back(item);
    }
    for (const Item& item : candidate) {
      if (partner(item).output == nullptr) groups[item.key].second.push_back(item);
    }
    for (const auto& [key, group] : groups) {
      const bool is_certain = group.first.size() == group.second.size() && !group.first.front().is_cast;
      Items rest = group.first;
      for (const Item& item : group.second) {
        const Items near = rest.first(std::min(kLookAhead, rest.size()));
        const auto found = std::ranges::find_if(
            near, [&](const Item& other) { return is_certain || look_alike(*other.output, *item.output); });
        if (found == near.end()) continue;
        join(*found, item, is_certain);
        rest = rest.subspan(static_cast<std::size_t>(found - near.begin()) + 1);
      }
    }
  }

  DumpPairs& pairs_;
  std::vector<bool> is_taken_;
};

Items in_step(Items items, std::uint64_t step) {
  return std::ranges::equal_range(items, step, {}, [](const Item& item) { return item.output->op->step; });
}

}  // namespace

LoggedRun::LoggedRun(const Trace& source) : trace(source), outputs(list_logged_tensors(source)) {
  for (const OpType& type : trace.op_types) {
    // A recording too is named as dumps are, since it may be held against one.
    const OpRole role = meaning_of_foreign(trace.text(type.name)).role;
    is_glue.push_back(role == OpRole::kCast || role == OpRole::kScale || role == OpRole::kLossScaling);
  }
}

DumpPairs pair_dumps(const LoggedRun& reference, const LoggedRun& candidate) {
  DumpPairs pairs{reference, candidate, std::vector<DumpPairs::Partner>(candidate.outputs.size())};
  const std::vector<Item> theirs = items_of(reference);
  const std::vector<Item> ours = items_of(candidate);
  DumpAligner aligner(pairs);
  for (Items rest = ours; !rest.empty();) {
    const std::uint64_t step = rest.front().output->op->step;
    const Items own = in_step(rest, step);
    aligner.pair_step(in_step(theirs, step), own);
    rest = rest.subspan(own.size());
  }
  return pairs;
}

}  // namespace opscope
