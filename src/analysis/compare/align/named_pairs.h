// Pairs two runs' parameters, buffers and optimizer state by their values, whatever they are called.
#pragma once

#include <optional>
#include <vector>

#include "analysis/compare/run_index.h"

namespace opscope {

// One tensor of each run, or a fused one and its parts.
struct NamedPair {
  std::vector<std::size_t> reference;  // indices into named_tensors()
  std::vector<std::size_t> candidate;
  bool has_order = true;       // otherwise it is transposed, permuted or fused, and only its moments compare
  bool values_differ = false;  // it is paired by name or place alone
};

class NamedPairs {
 public:
  NamedPairs(const RunIndex& reference, const RunIndex& candidate);

  const std::vector<NamedPair>& all() const { return pairs_; }
  const NamedPair* of_reference(std::size_t named) const { return find(of_reference_[named]); }
  const NamedPair* of_candidate(std::size_t named) const { return find(of_candidate_[named]); }

  // The reference's tensor that can be held against this one of the candidate's, element by element.
  std::optional<std::size_t> partner(std::size_t named) const;

  // Its entry in one of the reference's maps, or null.
  template <class Map>
  const Map::mapped_type* partner_in(const Map& map, std::size_t named) const {
    const auto other = partner(named);
    const auto found = other ? map.find(*other) : map.end();
    return found == map.end() ? nullptr : &found->second;
  }

 private:
  friend class NamedPairing;

  const NamedPair* find(std::size_t number) const { return number == 0 ? nullptr : &pairs_[number - 1]; }

  std::vector<NamedPair> pairs_;
  std::vector<std::size_t> of_reference_;  // counted from 1
  std::vector<std::size_t> of_candidate_;
};

}  // namespace opscope
