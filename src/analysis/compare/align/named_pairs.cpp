#include "analysis/compare/align/named_pairs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/moments.h"

namespace opscope {

// Each pass pairs some of the tensors that those before it have left.
class NamedPairing {
 public:
  NamedPairing(const RunIndex& reference, const RunIndex& candidate, NamedPairs& result)
      : sides_{Side(reference, result.of_reference_), Side(candidate, result.of_candidate_)}, result_(result) {}

  void run() {
    pair_by_name(true);
    pair_by_value();
    pair_fused(0);
    pair_fused(1);
    pair_constants();
    pair_by_order(false);
    pair_by_name(false);
    pair_state_by_owner();
    pair_by_order(true);
  }

 private:
  using Indices = std::vector<std::size_t>;
  using Lists = std::array<Indices, 2>;

  struct Side {
    Side(const RunIndex& run, Indices& numbers) : tensors(run.named_tensors()), pair_numbers(numbers) {
      pair_numbers.resize(tensors.size());
      for (const NamedTensor& tensor : tensors) {
        const bool has_value = tensor.first_value != nullptr && tensor.role != Role::kOptimizerState;
        digests.push_back(has_value ? run.trace().digest(*tensor.first_value) : std::nullopt);
        roundings.push_back(has_value ? rounding_of(run.trace().layout(*tensor.first_value).dtype) : 0);
        shapes.push_back(has_value ? run.trace().layout(*tensor.first_value).shape : std::span<const std::int64_t>());
      }
    }

    // In order of first use.
    Indices open(const auto& is_wanted) const {
      Indices found;
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        if (pair_numbers[i] == 0 && is_wanted(i)) found.push_back(i);
      }
      return found;
    }
    bool has_variety(std::size_t i) const { return digests[i] && !is_constant(digest(i)); }
    Indices open_with_variety() const {
      return open([&](std::size_t i) { return has_variety(i); });
    }
    const Digest& digest(std::size_t i) const {
      static constexpr Digest kUnknown;
      const std::optional<Digest>& own = digests[i];
      return own ? *own : kUnknown;
    }

    const std::vector<NamedTensor>& tensors;
    Indices& pair_numbers;
    std::vector<std::optional<Digest>> digests;
    std::vector<double> roundings;
    std::vector<std::span<const std::int64_t>> shapes;
  };

  void add(NamedPair pair) {
    for (const std::size_t i : pair.reference) sides_[0].pair_numbers[i] = result_.pairs_.size() + 1;
    for (const std::size_t i : pair.candidate) sides_[1].pair_numbers[i] = result_.pairs_.size() + 1;
    result_.pairs_.push_back(std::move(pair));
  }

  double room(std::size_t theirs, std::size_t ours) const {
    return same_weight_room(std::max(sides_[0].roundings[theirs], sides_[1].roundings[ours]));
  }

  NamedPair examine(std::size_t theirs, std::size_t ours) const {
    NamedPair pair{{theirs}, {ours}};
    if (!sides_[0].digests[theirs] || !sides_[1].digests[ours]) return pair;
    const Digest& a = sides_[0].digest(theirs);
    const Digest& b = sides_[1].digest(ours);
    const double error = relative_error(a, b);
    if (error <= room(theirs, ours)) return pair;
    pair.has_order = error < kUnrelatedWeights || moments_distance(a, b) > room(theirs, ours);
    pair.values_differ = pair.has_order;
    return pair;
  }

  // Names such as "0.weight" also fit after a layer has been inserted, so at first the values must bear them out.
  void pair_by_name(bool values_must_agree) {
    std::map<std::tuple<Role, std::string_view, std::uint64_t>, std::size_t> by_name;
    const auto key = [](const NamedTensor& one) { return std::tuple(one.role, std::string_view(one.name), one.count); };
    const auto named = [](const Side& side) {
      return side.open([&](auto i) { return !side.tensors[i].name.empty(); });
    };
    for (const std::size_t i : named(sides_[0])) by_name[key(sides_[0].tensors[i])] = i;
    const Indices ours = named(sides_[1]);
    const bool all_names_fit = ours.size() == by_name.size() && std::ranges::all_of(ours, [&](std::size_t i) {
                                 return by_name.contains(key(sides_[1].tensors[i]));
                               });
    for (const std::size_t i : ours) {
      const auto found = by_name.find(key(sides_[1].tensors[i]));
      if (found == by_name.end()) continue;
      NamedPair pair = examine(found->second, i);
      if (!values_must_agree || all_names_fit || (!pair.values_differ && sides_[1].has_variety(i)))
        add(std::move(pair));
    }
  }

  void pair_by_value() {
    constexpr std::ptrdiff_t kMostTried = 64;
    const auto key = [](const Digest& digest) { return std::pair(digest.count, digest.rms); };
    const auto their_key = [&](std::size_t i) { return key(sides_[0].digest(i)); };
    Indices theirs = sides_[0].open_with_variety();
    std::ranges::stable_sort(theirs, {}, their_key);
    for (const std::size_t ours : sides_[1].open_with_variety()) {
      const Digest& own = sides_[1].digest(ours);
      const auto middle = std::ranges::lower_bound(theirs, key(own), {}, their_key) - theirs.begin();
      std::optional<std::size_t> best;
      std::pair least{true, kUnrelatedWeights};
      for (auto at = std::max<std::ptrdiff_t>(0, middle - kMostTried);
           at < std::min(std::ssize(theirs), middle + kMostTried); ++at) {
        const std::size_t other = theirs[static_cast<std::size_t>(at)];
        const Digest& digest = sides_[0].digest(other);
        if (sides_[0].pair_numbers[other] != 0 || digest.count != own.count) continue;
        const double error = relative_error(digest, own);
        const bool is_rearranged = error >= kUnrelatedWeights;
        const std::pair distance{is_rearranged, is_rearranged ? moments_distance(digest, own) : error};
        if (distance < least && (!is_rearranged || distance.second <= room(other, ours)))
          std::tie(best, least) = std::pair(other, distance);
      }
      if (best) add(examine(*best, ours));
    }
  }

  // The tensors from `first` on that together have the moments of `whole`, or none.
  static Indices parts_of(const Digest& whole, double rounding, const Side& side, std::span<const std::size_t> open,
                          bool only_same_shape) {
    constexpr std::size_t kMostLookedAt = 2048;
    Indices parts;
    Digest merged;
    for (const std::size_t i : open.first(std::min(open.size(), kMostLookedAt))) {
      const bool is_like = only_same_shape ? std::ranges::equal(side.shapes[i], side.shapes[open.front()])
                                           : side.tensors[i].is_vector == side.tensors[open.front()].is_vector;
      if (side.pair_numbers[i] != 0 || !is_like) continue;
      const Digest& part = side.digest(i);
      const double room = same_weight_room(std::max(rounding, side.roundings[i]));
      if (part.max - whole.max > room * std::abs(whole.max) || whole.min - part.min > room * std::abs(whole.min)) break;
      parts.push_back(i);
      merged = merge_shards(merged, part);
      if (merged.count < whole.count) continue;
      if (merged.count == whole.count && parts.size() > 1 && moments_distance(merged, whole) <= room) return parts;
      break;
    }
    return {};
  }

  void pair_fused(std::size_t fused_side) {
    constexpr std::size_t kMostStarts = 256;
    const Side& fused = sides_[fused_side];
    const Side& split = sides_[1 - fused_side];
    Indices open = split.open_with_variety();
    for (const std::size_t whole : fused.open_with_variety()) {
      Indices parts;
      for (std::size_t at = 0; parts.empty() && at < 2 * std::min(open.size(), kMostStarts); ++at)
        parts =
            parts_of(fused.digest(whole), fused.roundings[whole], split, std::span(open).subspan(at / 2), at % 2 != 0);
      if (parts.empty()) continue;
      add(fused_side == 0 ? NamedPair{{whole}, parts, false} : NamedPair{parts, {whole}, false});
      std::erase_if(open, [&](std::size_t i) { return split.pair_numbers[i] != 0; });
    }
  }

  bool have_same_sizes(const Lists& lists) const {
    return std::ranges::equal(lists[0], lists[1], [&](std::size_t a, std::size_t b) {
      return sides_[0].tensors[a].count == sides_[1].tensors[b].count;
    });
  }

  // A bias of zeros or a gain of ones says nothing of itself, and goes with the last weight that was used before it.
  void pair_constants() {
    std::map<std::pair<std::size_t, double>, Lists> followers;
    for (std::size_t s = 0; s < 2; ++s) {
      const Side& side = sides_[s];
      Indices used(side.tensors.size());
      std::iota(used.begin(), used.end(), 0);
      std::erase_if(used, [&](std::size_t i) { return !side.digests[i] || side.tensors[i].role != Role::kParameter; });
      std::ranges::stable_sort(used, {}, [&](std::size_t i) {
        const Op* const reader = side.tensors[i].first_reader;
        return std::pair(reader != nullptr ? reader->id : 0, !side.has_variety(i));
      });
      std::size_t leader = 0;
      for (const std::size_t i : used) {
        if (side.has_variety(i)) {
          leader = side.pair_numbers[i];
        } else if (leader != 0 && side.pair_numbers[i] == 0) {
          followers[{leader, side.digest(i).min}][s].push_back(i);
        }
      }
    }
    for (const auto& [key, lists] : followers) {
      const auto total = [&](std::size_t s) {
        return std::accumulate(lists[s].begin(), lists[s].end(), std::uint64_t{0},
                               [&](std::uint64_t sum, std::size_t i) { return sum + sides_[s].tensors[i].count; });
      };
      if (have_same_sizes(lists)) {
        // The bias of a permuted weight is permuted too.
        const bool has_order = result_.pairs_[key.first - 1].has_order;
        for (std::size_t k = 0; k < lists[0].size(); ++k) add({{lists[0][k]}, {lists[1][k]}, has_order});
      } else if (total(0) == total(1)) {
        add({lists[0], lists[1], false});
      }
    }
  }

  void pair_by_order(bool of_state) {
    std::map<std::pair<Role, std::string_view>, Lists> by_kind;
    for (std::size_t s = 0; s < 2; ++s) {
      const auto& tensors = sides_[s].tensors;
      const auto is_wanted = [&](std::size_t i) { return (tensors[i].role == Role::kOptimizerState) == of_state; };
      for (const std::size_t i : sides_[s].open(is_wanted)) by_kind[{tensors[i].role, tensors[i].key}][s].push_back(i);
    }
    for (const auto& [kind, lists] : by_kind) {
      if (!have_same_sizes(lists)) continue;
      for (std::size_t k = 0; k < lists[0].size(); ++k) add(examine(lists[0][k], lists[1][k]));
    }
  }

  void pair_state_by_owner() {
    std::map<std::pair<std::size_t, std::string_view>, Lists> by_owner;
    for (std::size_t s = 0; s < 2; ++s) {
      const Side& side = sides_[s];
      std::map<std::string_view, std::size_t> pairs_by_name;
      for (std::size_t i = 0; i < side.tensors.size(); ++i) {
        if (side.tensors[i].role == Role::kParameter) pairs_by_name[side.tensors[i].name] = side.pair_numbers[i];
      }
      for (const std::size_t i : side.open([&](std::size_t k) { return !side.tensors[k].owner.empty(); })) {
        if (const std::size_t number = pairs_by_name[side.tensors[i].owner]; number != 0)
          by_owner[{number, side.tensors[i].key}][s].push_back(i);
      }
    }
    for (const auto& [key, lists] : by_owner) {
      if (lists[0].empty() || lists[1].empty()) continue;
      add({lists[0], lists[1],
           lists[0].size() == 1 && have_same_sizes(lists) && result_.pairs_[key.first - 1].has_order});
    }
  }

  std::array<Side, 2> sides_;
  NamedPairs& result_;
};

NamedPairs::NamedPairs(const RunIndex& reference, const RunIndex& candidate) {
  NamedPairing(reference, candidate, *this).run();
}

std::optional<std::size_t> NamedPairs::partner(std::size_t named) const {
  const NamedPair* const pair = of_candidate(named);
  return pair != nullptr && pair->has_order ? std::optional(pair->reference.front()) : std::nullopt;
}

}  // namespace opscope
