#include <algorithm>
#include <cmath>
#include <cstdint>

#include "plan/balance/solvers.h"

namespace opscope::plan {
namespace {

// SplitMix64, so that a plan does not depend on the standard library.
class Dice {
 public:
  int below(int count) { return static_cast<int>(next() % static_cast<std::uint64_t>(count)); }
  double share() { return static_cast<double>((next() >> 11) + 1) * 0x1p-53; }

 private:
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_ = 0;
};

// A chain of dependent tasks. Under any plan its length is a lower bound of the end time, so the chains that decided
// earlier simulations refuse most bad moves without a new one.
struct Chain {
  std::vector<double> visits;
  double length = 0;  // under the current plan

  double time_in(const std::vector<CellCost>& cells, int cell) const {
    const double* const passes = &visits[static_cast<std::size_t>(cell) * kPasses];
    const CellCost& cost = cells[cell];
    return passes[0] * cost.forward + (passes[1] + passes[2]) * (cost.backward + cost.recompute) +
           (passes[3] - passes[2]) * cost.weight_gradient;
  }
};

class Annealer {
 public:
  Annealer(Catalog& catalog, Arrangement start)
      : problem_(catalog.problem()),
        pipeline_(problem_.pipeline),
        simulator_(pipeline_),
        current_(std::move(start)),
        trial_(current_),
        best_(current_) {
    for (int stage = 0; stage < pipeline_.stages; ++stage)
      mean_busy_ += busy_time(pipeline_, current_.cells(), stage) / pipeline_.stages;
    best_time_ = time_ = simulator_.run(current_.cells(), problem_.send);
  }

  Arrangement run(double effort, double heat) {
    if (mean_busy_ <= 0) return best_;
    const double cells = pipeline_.cells();
    const double moves = effort * std::min(kMovesPerCell * cells, 300 * cells * cells);
    const double work =
        std::min(moves * (kWorkOfMove + kSimulatedShare * static_cast<double>(simulator_.tasks())), effort * kMostWork);
    // What one layer adds to a stage, over all micro-batches.
    const double layer_time = mean_busy_ * pipeline_.stages / problem_.layers.count();
    double progress = 0;
    for (std::int64_t move = 1; progress < 1; ++move) {
      try_move(-layer_time * heat * std::pow(kFinalHeat / heat, progress) * std::log(dice_.share()));
      progress = std::max(static_cast<double>(move) / moves, work_ / work);
    }
    return best_;
  }

 private:
  static constexpr std::size_t kChains = 48;
  static constexpr double kFinalHeat = 0.001;
  static constexpr double kStrainWeight = 0.03;
  static constexpr double kMovesPerCell = 8000;
  static constexpr double kSimulatedShare = 0.15;  // of moves, that no chain refutes
  static constexpr double kWorkOfMove = 300;       // in simulated tasks
  static constexpr double kMostWork = 1.5e9;

  bool shift_layer(int from) {
    const int cells = pipeline_.cells();
    const int way = dice_.below(4);
    int to = dice_.below(cells);
    if (way == 0) to = from + 2 * dice_.below(2) - 1;
    if (way == 1 && pipeline_.chunks > 1)
      to = pipeline_.cell_of(dice_.below(pipeline_.chunks), pipeline_.stage_of(from));
    if (to < 0 || to >= cells || to == from || trial_.layers()[from] <= problem_.least_layers(from)) return false;
    trial_.move_layer(from, to, changed_);
    last_target_ = to;
    return true;
  }

  // Trades memory between two chunks of a stage.
  bool shift_memory(int cell) {
    const int stage = pipeline_.stage_of(cell);
    const int other = pipeline_.cell_of(dice_.below(pipeline_.chunks), stage);
    if (other == cell || trial_.choice(cell) == 0) return false;
    changed_.push_back(stage);
    trial_.choose(cell, trial_.choice(cell) - 1 - dice_.below(1 + dice_.below(trial_.choice(cell))));
    for (const int gainer : {other, cell}) trial_.choose(gainer, std::max(0, trial_.fastest_fitting(gainer)));
    return trial_.choice(other) != current_.choice(other);
  }

  bool propose() {
    const int cell = dice_.below(pipeline_.cells());
    const int way = dice_.below(8);
    if (way < 2 && pipeline_.chunks > 1 && !problem_.rule) return shift_memory(cell);
    if (!shift_layer(cell)) return false;
    // A second shift, out of the stage that grew or anywhere, gets past what one alone would make worse.
    if (way == 2) shift_layer(pipeline_.cell_of(dice_.below(pipeline_.chunks), pipeline_.stage_of(last_target_)));
    if (way == 3) shift_layer(dice_.below(pipeline_.cells()));
    return !changed_.empty() && std::ranges::all_of(changed_, [&](int stage) { return trial_.settle(stage); });
  }

  // The end time is flat while several stages are the slowest. This slope leads towards even and little work.
  double strain_added() const {
    double added = 0;
    for (const int stage : changed_) {
      const double after = busy_time(pipeline_, trial_.cells(), stage);
      const double before = busy_time(pipeline_, current_.cells(), stage);
      added += after * after - before * before;
    }
    return kStrainWeight * added / mean_busy_;
  }

  double trial_length(const Chain& chain) const {
    double length = chain.length;
    for (const int stage : changed_) {
      for (int chunk = 0; chunk < pipeline_.chunks; ++chunk) {
        const int cell = pipeline_.cell_of(chunk, stage);
        length += chain.time_in(trial_.cells(), cell) - chain.time_in(current_.cells(), cell);
      }
    }
    return length;
  }

  bool is_refuted(double limit) {
    const auto chain = std::ranges::find_if(chains_, [&](const Chain& known) { return trial_length(known) > limit; });
    if (chain == chains_.end()) return false;
    std::rotate(chains_.begin(), chain, chain + 1);
    return true;
  }

  void remember_chain(double trial_time) {
    Chain chain{simulator_.critical_path()};
    chain.length = trial_time - trial_length(chain);
    if (chains_.size() == kChains) chains_.pop_back();
    chains_.insert(chains_.begin(), std::move(chain));
  }

  bool is_accepted(double slack) {
    const double limit = time_ + slack - strain_added();
    if (is_refuted(limit)) return false;
    work_ += static_cast<double>(simulator_.tasks());
    const double time = simulator_.run(trial_.cells(), problem_.send);
    if (time < best_time_ * (1 - kRounding) && trial_.fits()) {
      best_time_ = time;
      best_ = trial_;
    }
    if (time > limit) {
      remember_chain(time);
      return false;
    }
    for (Chain& chain : chains_) chain.length = trial_length(chain);
    time_ = time;
    return true;
  }

  void try_move(double slack) {
    work_ += kWorkOfMove;
    changed_.clear();
    const bool is_taken = propose() && is_accepted(slack);
    for (const int stage : changed_) (is_taken ? current_ : trial_).copy_stage(is_taken ? trial_ : current_, stage);
  }

  const Problem& problem_;
  const Pipeline& pipeline_;
  Simulator simulator_;
  Dice dice_;
  Arrangement current_;
  Arrangement trial_;
  Arrangement best_;
  std::vector<int> changed_;  // stages in which the trial differs
  std::vector<Chain> chains_;
  int last_target_ = 0;
  double mean_busy_ = 0;
  double time_ = 0;
  double best_time_ = 0;
  double work_ = 0;
};

}  // namespace

Arrangement anneal(Catalog& catalog, Arrangement start, double effort, double heat) {
  return Annealer(catalog, std::move(start)).run(effort, heat);
}

}  // namespace opscope::plan
