#include "plan/search/search.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>
#include <thread>
#include <tuple>

#include "plan/balance/model_balance.h"
#include "plan/format.h"
#include "plan/search/space.h"

namespace opscope::plan {
namespace {

constexpr std::string_view kTooLarge = "over the memory budget";
constexpr int kMostGpus = 1 << 17;
constexpr int kExtraFinalists = 5;  // balancing can lift a layout past those before it
constexpr double kSlack = 1 + 1e-9;

struct Candidate {
  Layout layout;
  Bounds bounds;
  int rung = -1;  // of the recompute ladder, which is climbed if the layout turns out too large
};

// What the screen of one division found.
struct Screened {
  std::vector<Candidate> fitting;
  Candidate leanest{.bounds = {.reserved = std::numeric_limits<double>::infinity()}};
  Refusals refusals;
  long count = 0;
};

// Calls work(costs, index) for each index, with a cost model for each thread.
template <class Work>
void in_parallel(const CostModel& costs, int threads, std::size_t count, const Work& work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> failures(threads);
  const auto run = [&](int thread) {
    try {
      CostModel own = costs;
      for (std::size_t index = next++; index < count; index = next++) work(own, index);
    } catch (...) {
      failures[thread] = std::current_exception();
      next = count;
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int thread = 1; thread < threads; ++thread) helpers.emplace_back(run, thread);
    run(0);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

bool is_better(const Estimate& a, const Estimate& b) {
  return std::tuple(a.step_time, a.reserved(), a.layout) < std::tuple(b.step_time, b.reserved(), b.layout);
}

bool divide_alike(const Layout& a, const Layout& b) {
  return a.tp == b.tp && a.pp == b.pp && a.cp == b.cp && a.ep == b.ep;
}

class Search {
 public:
  Search(Setup& setup, const SearchOptions& options)
      : setup_(setup),
        options_(options),
        costs_(setup),
        budget_(costs_.constant("memory_budget")),
        space_(setup, static_cast<int>(std::min(costs_.constant("node_gpus"), 1024.0))),
        refusals_(space_.refusals()) {
    const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
    // A callback holds its interpreter's lock, so more threads would only queue.
    threads_ = costs_.has_callbacks() ? 1 : options.threads > 0 ? options.threads : cores;
    ranking_.common = space_.common();
  }

  Ranking run() {
    screen();
    simulate(options_.top + (options_.balances ? kExtraFinalists : 0));
    if (ranking_.plans.empty() && ranking_.screened > 0) ranking_.nearest = costs_.estimate(leanest_.layout);
    if (options_.balances) balance_finalists();
    if (std::ssize(ranking_.plans) > options_.top) ranking_.plans.resize(options_.top);
    for (const auto& [reason, count] : refusals_) ranking_.refused.emplace_back(reason, count);
    std::ranges::stable_sort(ranking_.refused, std::greater(), [](const auto& entry) { return entry.second; });
    return std::move(ranking_);
  }

 private:
  void screen_layout(CostModel& costs, const Layout& layout, Screened& found) const {
    const auto screened = [&](const Layout& each, int rung) {
      const Candidate candidate{each, costs.screen(each), rung};
      ++found.count;
      if (candidate.bounds.reserved < found.leanest.bounds.reserved) found.leanest = candidate;
      if (candidate.bounds.reserved > budget_) ++found.refusals[kTooLarge];
      return candidate;
    };
    const auto keep = [&](const Candidate& candidate) {
      if (candidate.bounds.reserved <= budget_) found.fitting.push_back(candidate);
      return candidate.bounds.reserved <= budget_;
    };
    const bool climbs = space_.leaves_recompute_open() && layout.recompute == Layout::kNoRecompute;
    if (keep(screened(layout, climbs ? 0 : -1)) || !climbs) return;
    // Each rung is slower than the one before, so only the first that fits matters, and none does if the last does not.
    const std::vector<Layout> ladder = recompute_ladder(setup_, layout);
    const int last = static_cast<int>(ladder.size()) - 1;
    const Candidate heaviest = screened(ladder.back(), last);
    for (int rung = 1; rung < last && heaviest.bounds.reserved <= budget_; ++rung) {
      if (keep(screened(ladder[rung], rung))) return;
    }
    keep(heaviest);
  }

  void screen() {
    std::vector<Screened> results(space_.divisions().size());
    in_parallel(costs_, threads_, results.size(), [&](CostModel& costs, std::size_t index) {
      Screened& found = results[index];
      space_.for_each(space_.divisions()[index], found.refusals,
                      [&](const Layout& layout) { screen_layout(costs, layout, found); });
    });
    leanest_ = Screened().leanest;
    for (Screened& found : results) {
      candidates_.insert(candidates_.end(), found.fitting.begin(), found.fitting.end());
      found.fitting = std::vector<Candidate>();
      if (found.leanest.bounds.reserved < leanest_.bounds.reserved) leanest_ = found.leanest;
      for (const auto& [reason, count] : found.refusals) refusals_[reason] += count;
      ranking_.screened += found.count;
    }
    std::ranges::stable_sort(candidates_, {}, [](const Candidate& candidate) { return candidate.bounds.step_time; });
  }

  Estimate simulated(const Candidate& candidate) {
    Estimate estimate = costs_.estimate(candidate.layout);
    if (estimate.fits() || candidate.rung < 0) return estimate;
    const std::vector<Layout> ladder = recompute_ladder(setup_, candidate.layout);
    for (int rung = candidate.rung + 1; rung < std::ssize(ladder) && !estimate.fits(); ++rung)
      estimate = costs_.estimate(ladder[rung]);
    return estimate;
  }

  void simulate(int wanted) {
    std::vector<Estimate>& best = ranking_.plans;
    for (const Candidate& candidate : candidates_) {
      const double bound = candidate.bounds.step_time;
      if (std::ssize(best) == wanted && bound > best.back().step_time * kSlack) break;
      const auto rival = std::ranges::find_if(
          best, [&](const Estimate& known) { return divide_alike(known.layout, candidate.layout); });
      if (rival != best.end() && bound > rival->step_time * kSlack) continue;
      Estimate estimate = simulated(candidate);
      ++ranking_.simulated;
      if (!estimate.fits()) {
        ++refusals_[kTooLarge];
      } else if (rival == best.end()) {
        best.push_back(std::move(estimate));
      } else if (is_better(estimate, *rival)) {
        *rival = std::move(estimate);
      }
      std::ranges::sort(best, is_better);
      if (std::ssize(best) > wanted) best.pop_back();
    }
  }

  void balance_finalists() {
    std::vector<Estimate>& plans = ranking_.plans;
    // Uneven stages may bring the nearest miss within the budget.
    if (ranking_.nearest) plans.push_back(*ranking_.nearest);
    const auto can_gain = [&](const Estimate& plan) {
      return plan.layout.pp > 1 || setup_.framework.layer_recompute == LayerRecompute::kAny;
    };
    ranking_.balanced = std::ranges::count_if(plans, can_gain);
    in_parallel(costs_, threads_, plans.size(), [&](CostModel& costs, std::size_t index) {
      Estimate& plan = plans[index];
      if (!can_gain(plan)) return;
      ModelBalance result = balance_model(costs, setup_, plan.layout, !space_.leaves_recompute_open(), Effort::kQuick);
      // A plan that is no simpler must be worth it.
      if (result.estimate && (!plan.fits() || result.estimate->step_time < 0.999 * plan.step_time))
        plan = std::move(*result.estimate);
    });
    std::erase_if(plans, [](const Estimate& plan) { return !plan.fits(); });
    std::ranges::sort(plans, is_better);
    if (!plans.empty()) ranking_.nearest.reset();
  }

  const Setup& setup_;
  SearchOptions options_;
  CostModel costs_;
  double budget_;
  Space space_;
  Refusals refusals_;
  int threads_ = 1;
  std::vector<Candidate> candidates_;
  Candidate leanest_;
  Ranking ranking_;
};

}  // namespace

Ranking search(Setup& setup, const SearchOptions& options) {
  if (options.top < 1 || options.top > 1000) fail("--top takes a number from 1 to 1000, not {}", options.top);
  if (options.threads < 0 || options.threads > 1024)
    fail("--threads takes a number up to 1024, not {}", options.threads);
  Ranking ranking = Search(setup, options).run();
  if (!ranking.nearest) return ranking;
  Setup larger = setup;
  larger.given.erase("dp");
  for (int gpus = 2 * ranking.common.gpus; gpus <= kMostGpus; gpus *= 2) {
    larger.given["gpus"] = std::to_string(gpus);
    const Ranking tried = Search(larger, {.top = 1, .threads = options.threads, .balances = false}).run();
    if (!tried.plans.empty()) ranking.enough_gpus = gpus;
    if (!tried.nearest) break;
  }
  return ranking;
}

}  // namespace opscope::plan
