#include "plan/pipeline/placement.h"

#include <algorithm>

namespace opscope::plan {

int Placement::of_kind(int cell, int kind) const {
  int count = 0;
  for (const Recompute type : kRecomputeTypes) count += at(cell, kind, type);
  return count;
}

std::vector<int> Placement::layers() const {
  std::vector<int> counts(cells());
  for (int cell = 0; cell < cells(); ++cell) {
    for (int kind = 0; kind < kinds_; ++kind) counts[cell] += of_kind(cell, kind);
  }
  return counts;
}

std::vector<int> Placement::of_type(Recompute type) const {
  std::vector<int> counts(cells());
  for (int cell = 0; cell < cells(); ++cell) {
    for (int kind = 0; kind < kinds_; ++kind) counts[cell] += at(cell, kind, type);
  }
  return counts;
}

void even_split(int layers, int cells, std::vector<int>& counts) {
  even_split_before(layers / cells, layers, cells, counts);
}

void even_split_before(int last, int layers, int cells, std::vector<int>& counts) {
  const int others = std::max(1, cells - 1);
  counts.assign(cells, (layers - last) / others);
  for (int extra = 0; extra < (layers - last) % others; ++extra) ++counts[cells - 2 - extra];
  counts.back() = last;
}

}  // namespace opscope::plan
