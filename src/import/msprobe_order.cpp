#include "import/msprobe_order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "base/hashing.h"

namespace opscope {
namespace {

using Entries = std::span<const MsprobeEntry>;

// Indices of two entries.
struct Precedence {
  std::size_t earlier = 0;
  std::size_t later = 0;
};

// By which a tensor is known again. 0 if it says too little, as of zeros or a counter.
std::uint64_t fingerprint(const MsprobeTensor& tensor) {
  if (!tensor.digest) return 0;
  const Digest& digest = *tensor.digest;
  if (digest.nonfinite() == 0 && digest.min == digest.max && digest.max == std::round(digest.max)) return 0;
  auto hash = static_cast<std::uint64_t>(tensor.dtype);
  for (const std::int64_t length : tensor.shape) hash = mix_hash(hash, static_cast<std::uint64_t>(length));
  for (const double figure : {digest.min, digest.max, digest.mean, digest.rms})
    hash = mix_hash(hash, std::bit_cast<std::uint64_t>(figure));
  return hash;
}

struct Maker {
  std::size_t depth = 0;
  std::optional<std::size_t> entry;  // absent if there are several
};

// A tensor is made by the one entry that returns it without having been given it. The modules around that entry return
// it too, so the innermost counts.
std::unordered_map<std::uint64_t, Maker> find_makers(Entries entries) {
  std::unordered_map<std::uint64_t, Maker> makers;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const MsprobeEntry& entry = entries[i];
    const std::size_t depth = entry.key.module_type.empty() ? std::string::npos : 1 + entry.key.module.size();
    std::set<std::uint64_t> seen{0};
    for (const MsprobeTensor& tensor : entry.tensors) {
      if (!tensor.is_output) seen.insert(fingerprint(tensor));
    }
    for (const MsprobeTensor& tensor : entry.tensors) {
      if (!seen.insert(fingerprint(tensor)).second) continue;
      Maker& maker = makers[fingerprint(tensor)];
      if (depth >= maker.depth) maker = {depth, depth > maker.depth ? std::optional(i) : std::nullopt};
    }
  }
  return makers;
}

void add_data_flow(Entries entries, std::vector<Precedence>& all) {
  auto makers = find_makers(entries);
  // A tensor that an earlier phase has had already only looks like its result.
  for (const MsprobeEntry& entry : entries) {
    for (const MsprobeTensor& tensor : entry.tensors) {
      std::optional<std::size_t>& maker = makers[fingerprint(tensor)].entry;
      if (maker && entries[*maker].op.phase > entry.op.phase) maker.reset();
    }
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for (const MsprobeTensor& tensor : entries[i].tensors) {
      if (const std::size_t maker = makers[fingerprint(tensor)].entry.value_or(i); maker != i)
        all.push_back({maker, i});
    }
  }
}

// Hooks fire in no fixed order in the backward pass, so call numbers and modules count only for forward calls.
std::vector<Precedence> precedences_of(Entries entries) {
  std::unordered_map<std::string_view, std::size_t> by_name;
  for (std::size_t i = 0; i < entries.size(); ++i) by_name[entries[i].name] = i;
  std::vector<Precedence> all;
  std::map<std::pair<std::string_view, std::string_view>, std::map<std::uint64_t, std::size_t>> calls;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const MsprobeKey& key = entries[i].key;
    const auto other = by_name.find(key.is_backward ? key.forward_key : entries[i].parent);
    if (other != by_name.end() && other->second != i && !entries[other->second].key.is_backward)
      all.push_back(key.is_backward ? Precedence{other->second, i} : Precedence{i, other->second});
    if (!key.is_backward && key.call) calls[{key.op, key.module}][*key.call] = i;
  }
  for (const auto& [callee, numbered] : calls) {
    for (auto call = numbered.begin(); std::next(call) != numbered.end(); ++call)
      all.push_back({call->second, std::next(call)->second});
  }
  add_data_flow(entries, all);
  return all;
}

// Takes the entries one by one, each time the first of those that wait for no other.
class OrderMaker {
 public:
  OrderMaker(Entries entries, std::span<const Precedence> precedences)
      : entries_(entries), followers_(entries.size()), waits_for_(entries.size()), forward_place_(entries.size()) {
    for (const auto [earlier, later] : precedences) {
      followers_[earlier].push_back(later);
      ++waits_for_[later];
    }
    for (std::size_t i = 0; i < entries.size(); ++i) left_.insert(turn_of(i));
    while (!left_.empty()) take_next();
  }

  const std::vector<std::size_t>& order() const { return order_; }
  bool is_only_one() const { return is_only_one_; }

 private:
  using Turn = std::tuple<bool, Phase, bool, std::int64_t, std::string_view, std::size_t>;

  // What is given a NaN comes after what may have made it, and backward calls mirror the forward ones.
  Turn turn_of(std::size_t i) const {
    const bool is_given_nonfinite = std::ranges::any_of(entries_[i].tensors, [](const MsprobeTensor& tensor) {
      return !tensor.is_output && tensor.digest && tensor.digest->nonfinite() != 0;
    });
    return {waits_for_[i] != 0, entries_[i].op.phase, is_given_nonfinite, -forward_place_[i], entries_[i].name, i};
  }

  void take_next() {
    const std::size_t next = std::get<std::size_t>(left_.extract(left_.begin()).value());
    // Tensors that are alike by chance can make a cycle, in which all wait.
    is_only_one_ &= waits_for_[next] == 0 && (left_.empty() || std::get<0>(*left_.begin()));
    order_.push_back(next);
    for (const std::size_t follower : followers_[next]) {
      if (left_.erase(turn_of(follower)) == 0) continue;
      --waits_for_[follower];
      if (entries_[follower].key.forward_key == entries_[next].name) forward_place_[follower] = std::ssize(order_);
      left_.insert(turn_of(follower));
    }
  }

  Entries entries_;
  std::vector<std::vector<std::size_t>> followers_;
  std::vector<std::size_t> waits_for_;
  std::vector<std::int64_t> forward_place_;
  std::set<Turn> left_;
  std::vector<std::size_t> order_;
  bool is_only_one_ = true;
};

}  // namespace

bool restore_order(std::vector<MsprobeEntry>& entries, bool has_moved_keys) {
  const std::vector<Precedence> precedences = precedences_of(entries);
  const auto broken = static_cast<std::size_t>(
      std::ranges::count_if(precedences, [](const Precedence& one) { return one.earlier > one.later; }));
  // A few break in any dump: tensors are alike by chance, and an asynchronous call may be written late.
  const std::size_t allowed = precedences.size() / 10;
  const bool fits = broken <= allowed;
  const bool reverse_fits = precedences.size() - broken <= allowed;
  const bool is_sorted = std::ranges::is_sorted(entries, std::less(), &MsprobeEntry::name) ||
                         std::ranges::is_sorted(entries, std::greater(), &MsprobeEntry::name);
  // A few names may be sorted by chance.
  constexpr std::size_t kMostSortedByChance = 8;
  const bool was_sorted = is_sorted && (has_moved_keys || !fits || entries.size() > kMostSortedByChance);
  if (fits && !was_sorted && !(has_moved_keys && reverse_fits)) return true;
  if (reverse_fits && !fits && !was_sorted) {
    std::ranges::reverse(entries);
    return true;
  }
  const OrderMaker maker(entries, precedences);
  std::vector<MsprobeEntry> ordered;
  ordered.reserve(entries.size());
  for (const std::size_t i : maker.order()) ordered.push_back(std::move(entries[i]));
  entries = std::move(ordered);
  return maker.is_only_one();
}

}  // namespace opscope
