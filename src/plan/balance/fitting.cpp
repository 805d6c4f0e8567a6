// Whether any plan fits. Memory depends only on how many layers of each kind a cell has, so once it is fixed in which
// cell each kind begins, stages are independent but for the totals, and dynamic programming over those decides it.
#include <algorithm>
#include <limits>
#include <numeric>

#include "plan/balance/solvers.h"

namespace opscope::plan {
namespace {

using Counts = std::vector<int>;  // by kind

constexpr long kMostWork = 20'000'000;

double overflow(const Arrangement& plan, const Problem& problem, std::span<const int> stages) {
  double sum = 0;
  for (const int stage : stages) sum += plan.fits(stage) ? 0 : plan.peak(stage) - problem.budget;
  return sum;
}

// Takes the move out of this cell that most lowers the memory over the budget. False if none does.
bool relieve(Arrangement& plan, const Problem& problem, int from) {
  Arrangement trial = plan;
  std::vector<int> changed;
  double best_gain = kRounding * problem.budget;
  int best = -1;
  for (int to = problem.pipeline.cells() - 1; to >= 0; --to) {
    if (to == from) continue;
    changed.clear();
    trial.move_layer(from, to, changed);
    if (const double gain = overflow(plan, problem, changed) - overflow(trial, problem, changed); gain > best_gain) {
      best_gain = gain;
      best = to;
    }
    trial.move_layer(to, from, changed);
  }
  if (best >= 0) plan.move_layer(from, best, changed);
  return best >= 0;
}

// Nearly always enough, and far quicker than the exact search where memory is ample.
std::vector<int> greedy_fitting(Catalog& catalog) {
  const Problem& problem = catalog.problem();
  std::vector<int> even;
  even_split(problem.layers.count(), problem.pipeline.cells(), even);
  Arrangement plan(catalog, even);
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (int cell = 0; cell < problem.pipeline.cells(); ++cell) {
      const bool is_over = !plan.fits(problem.pipeline.stage_of(cell));
      if (is_over && plan.layers()[cell] > problem.least_layers(cell)) has_moved |= relieve(plan, problem, cell);
    }
  }
  return plan.fits() ? plan.layers() : std::vector<int>();
}

class ExactSearch {
 public:
  explicit ExactSearch(Catalog& catalog)
      : catalog_(catalog), problem_(catalog.problem()), pipeline_(problem_.pipeline) {
    for (const LayerKind& kind : problem_.layers.kinds) {
      double& leanest = leanest_.emplace_back(std::numeric_limits<double>::infinity());
      for (const std::optional<CellCost>& cost : kind.costs) leanest = cost ? std::min(leanest, cost->saved) : leanest;
      totals_.push_back(kind.count);
    }
    borders_.assign(totals_.size() + 1, pipeline_.cells() - 1);
    borders_.front() = 0;
  }

  Fitting run() {
    std::vector<int> layers = try_borders(1);
    const bool is_decided = !layers.empty() || work_ <= kMostWork;
    return {std::move(layers), is_decided};
  }

 private:
  struct Filling {
    std::vector<double> memory;  // at each of the stage's moments
    std::vector<int> layers;     // by chunk
  };
  using Fillings = std::map<Counts, std::vector<Filling>>;

  // Kind k may lie in the cells from borders_[k] to borders_[k + 1].
  bool may_hold(int cell, std::size_t kind) const { return borders_[kind] <= cell && cell <= borders_[kind + 1]; }

  std::vector<int> try_borders(std::size_t kind) {
    if (kind == totals_.size()) return combine_stages();
    for (borders_[kind] = borders_[kind - 1]; borders_[kind] < pipeline_.cells() && work_ <= kMostWork;
         ++borders_[kind]) {
      if (std::vector<int> layers = try_borders(kind + 1); !layers.empty()) return layers;
    }
    return {};
  }

  void record(Fillings& fillings, const Counts& counts, const Filling& filling) {
    const auto is_leaner = [](const Filling& a, const Filling& b) {
      return std::ranges::equal(a.memory, b.memory, std::less_equal());
    };
    std::vector<Filling>& rivals = fillings[counts];
    work_ += 1 + std::ssize(rivals);
    if (std::ranges::any_of(rivals, [&](const Filling& rival) { return is_leaner(rival, filling); })) return;
    std::erase_if(rivals, [&](const Filling& rival) { return is_leaner(filling, rival); });
    rivals.push_back(filling);
  }

  // Every way to put layers of this and later kinds into the cell.
  void fill_cell(int cell, std::size_t kind, Counts counts, Filling filling, Fillings& results) {
    const std::vector<LiveSet>& moments = catalog_.moments(pipeline_.stage_of(cell));
    while (work_ <= kMostWork && std::ranges::max(filling.memory) <= problem_.budget * (1 + kRounding)) {
      if (kind == totals_.size()) {
        if (filling.layers.back() >= problem_.least_layers(cell)) record(results, counts, filling);
        return;
      }
      fill_cell(cell, kind + 1, counts, filling, results);
      if (!may_hold(cell, kind) || ++counts[kind] > totals_[kind]) return;
      ++filling.layers.back();
      for (std::size_t moment = 0; moment < moments.size(); ++moment) {
        filling.memory[moment] +=
            problem_.layers.kinds[kind].memory + moments[moment][cell / pipeline_.stages] * leanest_[kind];
      }
    }
  }

  const Fillings& fillings_of(int stage) {
    std::vector<int> key = {stage};
    for (int chunk = 0; chunk < pipeline_.chunks; ++chunk) {
      for (std::size_t kind = 0; kind < totals_.size(); ++kind)
        key.push_back(int{may_hold(pipeline_.cell_of(chunk, stage), kind)});
    }
    const auto [entry, is_new] = known_.try_emplace(key);
    Fillings& fillings = entry->second;
    if (!is_new) return fillings;
    const Arrangement bare(catalog_, std::vector<int>(pipeline_.cells()));
    Filling empty;
    for (const LiveSet& moment : catalog_.moments(stage)) {
      empty.memory.push_back(problem_.fixed_memory(stage) + saved_at(moment, pipeline_, bare.cells(), stage));
    }
    fillings[Counts(totals_.size())] = {empty};
    for (int chunk = 0; chunk < pipeline_.chunks; ++chunk) {
      Fillings longer;
      for (auto& [counts, rivals] : fillings) {
        for (Filling& filling : rivals) {
          filling.layers.push_back(0);
          fill_cell(pipeline_.cell_of(chunk, stage), 0, counts, filling, longer);
        }
      }
      fillings = std::move(longer);
    }
    return fillings;
  }

  // The most layers of each kind, and last of all kinds, that the stages from each on can hold.
  std::vector<Counts> capacities() {
    std::vector<Counts> room(pipeline_.stages + 1, Counts(totals_.size() + 1));
    for (int stage = pipeline_.stages - 1; stage >= 0; --stage) {
      for (const auto& [counts, rivals] : fillings_of(stage)) {
        ++work_;
        for (std::size_t kind = 0; kind <= counts.size(); ++kind) {
          const int held = kind < counts.size() ? counts[kind] : std::accumulate(counts.begin(), counts.end(), 0);
          room[stage][kind] = std::max(room[stage][kind], room[stage + 1][kind] + held);
        }
      }
    }
    return room;
  }

  std::vector<int> combine_stages() {
    const std::vector<Counts> room = capacities();
    // For the layers that remain after each stage, what that stage took.
    std::vector<std::map<Counts, const Fillings::value_type*>> reached(pipeline_.stages + 1);
    reached.front()[totals_] = nullptr;
    for (int stage = 0; stage < pipeline_.stages && work_ <= kMostWork; ++stage) {
      const Fillings& options = fillings_of(stage);
      for (const auto& [before, ignored] : reached[stage]) {
        work_ += std::ssize(options);
        Counts left = before;
        for (const Fillings::value_type& option : options) {
          std::ranges::transform(before, option.first, left.begin(), std::minus());
          const bool has_room = std::equal(left.begin(), left.end(), room[stage + 1].begin(), std::less_equal()) &&
                                std::accumulate(left.begin(), left.end(), 0) <= room[stage + 1].back();
          if (has_room && std::ranges::min(left) >= 0) reached[stage + 1].try_emplace(left, &option);
        }
      }
    }
    if (reached.back().empty()) return {};
    std::vector<int> layers(pipeline_.cells());
    Counts left(totals_.size());
    for (int stage = pipeline_.stages - 1; stage >= 0; --stage) {
      const auto& [counts, rivals] = *reached[stage + 1].at(left);
      std::ranges::transform(left, counts, left.begin(), std::plus());
      for (int chunk = 0; chunk < pipeline_.chunks; ++chunk)
        layers[pipeline_.cell_of(chunk, stage)] = rivals.front().layers[chunk];
    }
    return layers;
  }

  Catalog& catalog_;
  const Problem& problem_;
  const Pipeline& pipeline_;
  std::vector<double> leanest_;
  Counts totals_;
  std::vector<int> borders_;
  std::map<std::vector<int>, Fillings> known_;
  long work_ = 0;
};

}  // namespace

Fitting find_fitting(Catalog& catalog) {
  std::vector<int> layers = greedy_fitting(catalog);
  if (!layers.empty()) return {std::move(layers)};
  return catalog.problem().rule ? Fitting{.is_decided = false} : ExactSearch(catalog).run();
}

}  // namespace opscope::plan
