#include "plan/model/mindformers_keys.h"

#include <algorithm>
#include <numeric>

#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {

std::vector<int> numbers_by_cell(const DocumentNode& node, int stages, int chunks) {
  constexpr int kLargest = 100'000;
  const auto number = [](const DocumentNode& item) {
    return parse_integer(item.text(), item.place, -kLargest, kLargest);
  };
  std::vector<int> numbers;
  if (!node.is_list()) {
    numbers.assign(static_cast<std::size_t>(stages) * chunks, number(node));
    return numbers;
  }
  const bool is_matrix = !node.children.empty() && node.children.front().is_list();
  if (is_matrix && std::ssize(node.children) != chunks) {
    node.refuse(fmt::format("expected a row for each of {} chunks, not {}", chunks, node.children.size()));
  }
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const DocumentNode& row = is_matrix ? node.children[chunk] : node;
    if (std::ssize(row.list()) != stages) {
      row.refuse(fmt::format("expected a number for each of {} stages, not {}", stages, row.children.size()));
    }
    for (const DocumentNode& item : row.children) numbers.push_back(number(item));
  }
  return numbers;
}

std::vector<int> layers_by_offset(const DocumentNode* offset, int layers, int stages, int chunks) {
  const int cells = stages * chunks;
  std::vector<int> counts = offset != nullptr ? numbers_by_cell(*offset, stages, chunks) : std::vector<int>(cells);
  for (int& count : counts) count += layers / cells;
  const double placed = std::accumulate(counts.begin(), counts.end(), 0.0);
  if (placed != layers || std::ranges::min(counts) < 0) {
    fail("{} places {} of {} layers, as {}", offset != nullptr ? offset->place : "an even split with no offset", placed,
         layers, joined(counts, ", "));
  }
  return counts;
}

std::vector<int> recomputed_by_cell(const DocumentNode* node, const std::vector<int>& layers, int stages) {
  if (node == nullptr || !node->is_list())
    return node != nullptr && node->boolean() ? layers : std::vector<int>(layers.size());
  std::vector<int> counts = numbers_by_cell(*node, stages, static_cast<int>(layers.size()) / stages);
  // A list by stage counts over all of the stage's chunks, from the first.
  const bool is_by_stage = !node->children.front().is_list();
  for (std::size_t cell = 0; cell < counts.size(); ++cell) {
    const bool spills = is_by_stage && cell + stages < counts.size();
    if (counts[cell] < 0 || (!spills && counts[cell] > layers[cell])) {
      node->refuse(
          fmt::format("stage {} cannot recompute {} of its {} layers", cell % stages, counts[cell], layers[cell]));
    }
    if (spills) counts[cell + stages] = std::max(0, counts[cell] - layers[cell]);
    counts[cell] = std::min(counts[cell], layers[cell]);
  }
  return counts;
}

}  // namespace opscope::plan
