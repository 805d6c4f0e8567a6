// A plan in the making. More time and more memory in a cell never help, so a cell chooses only among the mixes of
// recompute types that no other mix beats in both.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "plan/balance/problem.h"

namespace opscope::plan {

// A recompute type for each of a run of layers: for the last one here, and for the others in `rest`.
struct Mix {
  CellCost cost;
  const Mix* rest = nullptr;
  int kind = 0;
  Recompute type = kNone;
};

struct Menu {
  int id = 0;
  double lasting = 0;
  std::vector<Mix> mixes;  // from the leanest to the fastest
};

// What all arrangements of one problem share.
class Catalog {
 public:
  explicit Catalog(const Problem& problem);

  const Problem& problem() const { return problem_; }
  const std::vector<LiveSet>& moments(int stage) const { return moments_[stage]; }
  bool depends_on_position() const { return problem_.rule || problem_.layers.kinds.size() > 1; }

  // For `count` layers from the one at index `first`.
  const Menu& menu(int first, int count);

  // The mixes that a stage settled on, by the stage and its menus.
  std::map<std::vector<int>, std::vector<int>> settled;

 private:
  const Problem& problem_;
  std::vector<std::vector<LiveSet>> moments_;
  std::vector<int> kind_of_;
  std::vector<int> kind_starts_;
  std::unordered_map<long, Menu> menus_;
  std::size_t mixes_ = 0;
};

class Arrangement {
 public:
  // Every cell starts with its leanest mix.
  Arrangement(Catalog& catalog, std::vector<int> layers);

  const std::vector<int>& layers() const { return layers_; }
  const std::vector<CellCost>& cells() const { return cells_; }
  int choice(int cell) const { return choices_[cell]; }
  int choices(int cell) const { return static_cast<int>(menus_[cell]->mixes.size()); }
  void choose(int cell, int choice);

  // Appends the stages whose layers changed; those cells go back to their leanest mix.
  void move_layer(int from, int to, std::vector<int>& changed_stages);
  void copy_stage(const Arrangement& other, int stage);

  double peak(int stage) const;
  bool fits(int stage) const { return peak(stage) <= limit(); }
  bool fits() const;

  // The fastest choice that fits beside the stage's other cells as they are; -1 if there is none.
  int fastest_fitting(int cell) const;

  // Chooses a stage's mixes for little time in all. False if not even the leanest fit.
  bool settle(int stage);

  Placement placement() const;

 private:
  const Pipeline& pipeline() const { return catalog_->problem().pipeline; }
  double limit() const { return catalog_->problem().budget * (1 + kRounding); }
  double lasting(int stage) const;
  bool improve_pair(int first, int second);

  Catalog* catalog_;
  std::vector<int> layers_;
  std::vector<const Menu*> menus_;
  std::vector<int> choices_;
  std::vector<CellCost> cells_;
};

}  // namespace opscope::plan
