// Which layers lie in which cell of a pipeline, and how each is recomputed.
#pragma once

#include <array>
#include <string_view>
#include <vector>

namespace opscope::plan {

// Selective, selective with communication too, and so on, as SAPP-PPB has them.
enum Recompute { kNone, kSelective, kCommunication, kBoth, kFull };
inline constexpr std::array<Recompute, 5> kRecomputeTypes = {kNone, kSelective, kCommunication, kBoth, kFull};
inline constexpr std::array<std::string_view, 5> kRecomputeNames = {"NONE", "SLCT", "COMM", "BOTH", "FULL"};

class Placement {
 public:
  Placement() = default;
  Placement(int cells, int kinds) { reset(cells, kinds); }

  void reset(int cells, int kinds) {
    kinds_ = kinds;
    counts_.assign(static_cast<std::size_t>(cells) * kinds, {});
  }

  int cells() const { return static_cast<int>(counts_.size()) / kinds_; }
  int kinds() const { return kinds_; }
  int& at(int cell, int kind, Recompute type) { return counts_[cell * kinds_ + kind][type]; }
  int at(int cell, int kind, Recompute type) const { return counts_[cell * kinds_ + kind][type]; }

  int of_kind(int cell, int kind) const;

  // For each cell.
  std::vector<int> layers() const;
  std::vector<int> of_type(Recompute type) const;

  bool operator==(const Placement&) const = default;

 private:
  int kinds_ = 1;
  std::vector<std::array<int, kRecomputeTypes.size()>> counts_;
};

// Where the cells cannot be equal, the last and the first get fewer, since they hold the loss and the embedding; then
// the early ones, which hold the most micro-batches.
void even_split(int layers, int cells, std::vector<int>& counts);

// The same, but for the last cell, which gets `last`.
void even_split_before(int last, int layers, int cells, std::vector<int>& counts);

}  // namespace opscope::plan
