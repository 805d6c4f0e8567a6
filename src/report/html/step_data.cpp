// The figures that are charted over the steps.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "report/html/sections.h"
#include "report/text.h"
#include "report/thinning.h"
#include "trace/summary_file.h"

namespace opscope::html {
namespace {

constexpr std::size_t kMostRateLines = 8;
constexpr std::size_t kMostLayers = 128;
constexpr std::size_t kCellsPerPoint = 4;  // the layers' charts have many lines

using Steps = std::vector<const StepSummary*>;

// NaN is the highest.
double higher(double a, double b) { return std::isnan(a) || a > b ? a : b; }

Steps steps_with(const std::vector<StepSummary>& all, const auto figures) {
  Steps steps;
  for (const StepSummary& step : all) {
    if (!(step.*figures).empty()) steps.push_back(&step);
  }
  return steps;
}

Json step_rows(const std::vector<StepSummary>& steps, std::size_t most) {
  std::set<std::size_t> kept;
  for (const auto figure : {&StepSummary::loss, &StepSummary::gradient_norm}) {
    const auto size = [&](std::size_t i) { return std::abs((steps[i].*figure).value_or(0)); };
    for (const std::size_t i : highest_of_stretches(steps.size(), most, size)) kept.insert(i);
  }
  Json rows = Json::array();
  for (const std::size_t i : kept) {
    const StepSummary& step = steps[i];
    if (step.loss || step.gradient_norm) rows.push_back({step.step, brief(step.loss), brief(step.gradient_norm)});
  }
  return packed({"step", "loss", "gradient_norm"}, std::move(rows));
}

std::optional<double> rate_in(const StepSummary& step, std::size_t group) {
  return group < step.learning_rates.size() ? step.learning_rates[group] : std::nullopt;
}

// The first of each set of groups whose rates are always the same.
std::vector<std::size_t> distinct_groups(const Steps& steps) {
  std::size_t count = 0;
  for (const StepSummary* step : steps) count = std::max(count, step->learning_rates.size());
  std::vector<std::size_t> groups;
  for (std::size_t group = 0; group < count && groups.size() <= kMostRateLines; ++group) {
    const auto is_twin = [&](std::size_t other) {
      return std::ranges::all_of(steps, [&](auto* step) { return rate_in(*step, group) == rate_in(*step, other); });
    };
    const bool is_known = std::ranges::any_of(steps, [&](auto* step) { return rate_in(*step, group).has_value(); });
    if (is_known && std::ranges::none_of(groups, is_twin)) groups.push_back(group);
  }
  return groups;
}

Json rate_data(const std::vector<StepSummary>& all, std::size_t most) {
  const Steps steps = steps_with(all, &StepSummary::learning_rates);
  std::vector<std::size_t> groups = distinct_groups(steps);
  const bool is_cut = groups.size() > kMostRateLines;
  if (is_cut) groups.pop_back();
  Json lines = Json::array();
  for (const std::size_t group : groups) {
    Json points = Json::array();
    const auto size = [&](std::size_t i) { return rate_in(*steps[i], group).value_or(-1); };
    for (const std::size_t i : highest_of_stretches(steps.size(), most / groups.size(), size)) {
      if (const auto rate = rate_in(*steps[i], group)) points.push_back({steps[i]->step, brief(*rate)});
    }
    lines.push_back({{"group", group}, {"points", std::move(points)}});
  }
  return {{"lines", std::move(lines)},
          {"note", is_cut ? fmt::format("Only the first {} different learning rates are drawn.", kMostRateLines) : ""}};
}

// The geometric mean of a layer's figures, against which a spike shows however small the layer is.
class UsualSize {
 public:
  void add(std::optional<double> size) {
    if (!size || !std::isnormal(*size)) return;
    logarithms_ += std::log(*size);
    ++count_;
  }
  double excess(std::optional<double> size) const {
    return size.value_or(0) / std::exp(logarithms_ / std::max(count_, 1.0));
  }

 private:
  double logarithms_ = 0;
  double count_ = 0;
};

struct Layers {
  struct Layer {
    std::string_view name;
    UsualSize gradient;
    UsualSize update;
    double peak = 0;  // of its gradient norms

    double excess(const ModuleNorms& norms) const {
      return higher(gradient.excess(norms.gradient), update.excess(norms.update));
    }
  };

  explicit Layers(const Steps& steps) {
    for (const StepSummary* step : steps) {
      for (const ModuleNorms& norms : step->modules) {
        const auto [place, is_new] = places.try_emplace(norms.module, all.size());
        Layer& layer = is_new ? all.emplace_back(Layer{.name = norms.module}) : all[place->second];
        layer.gradient.add(norms.gradient);
        layer.update.add(norms.update);
        layer.peak = higher(layer.peak, norms.gradient.value_or(0));
      }
    }
  }

  double excess(const StepSummary& step) const {
    double most = 0;
    for (const ModuleNorms& norms : step.modules) most = higher(most, all[places.at(norms.module)].excess(norms));
    return most;
  }

  Json row(const StepSummary& step, std::span<const std::size_t> shown) const {
    std::vector<const ModuleNorms*> by_place(all.size());
    for (const ModuleNorms& norms : step.modules) by_place[places.at(norms.module)] = &norms;
    Json gradients = Json::array();
    Json updates = Json::array();
    for (const std::size_t place : shown) {
      gradients.push_back(by_place[place] != nullptr ? brief(by_place[place]->gradient) : Json());
      updates.push_back(by_place[place] != nullptr ? brief(by_place[place]->update) : Json());
    }
    return Json::array({step.step, std::move(gradients), std::move(updates)});
  }

  std::vector<Layer> all;
  std::map<std::string_view, std::size_t> places;
};

Json layer_data(const std::vector<StepSummary>& all, const SizeBudget& budget, Pools& pools) {
  const Steps steps = steps_with(all, &StepSummary::modules);
  const Layers layers(steps);
  const auto shown =
      highest_of_stretches(layers.all.size(), kMostLayers, [&](std::size_t i) { return layers.all[i].peak; });
  Json names = Json::array();
  for (const std::size_t i : shown) names.push_back(pools.text(layers.all[i].name));

  const std::size_t most = budget.points * kCellsPerPoint / std::max(shown.size(), 2 * kCellsPerPoint);
  Json rows = Json::array();
  for (const std::size_t i :
       highest_of_stretches(steps.size(), most, [&](auto at) { return layers.excess(*steps[at]); }))
    rows.push_back(layers.row(*steps[i], shown));

  std::string note;
  if (shown.size() < layers.all.size()) {
    note = fmt::format("Of {}, the one with the highest gradient in each of {} stretches is drawn. ",
                       counted(layers.all.size(), "layer"), shown.size());
  }
  if (steps.size() > most) {
    note += fmt::format("Of {}, the one in which a layer stands out most in each of {} stretches is drawn.",
                        counted(steps.size(), "step"), with_commas(most));
  }
  return {{"names", std::move(names)},
          {"steps", packed({"step", "gradient_norms", "update_norms"}, std::move(rows))},
          {"note", note}};
}

}  // namespace

Json step_data(const ProcessView& view, const SizeBudget& budget, Pools& pools) {
  const std::size_t most = budget.points / 2;
  Json data{{"own", step_rows(view.steps, most)},
            {"reference", step_rows(view.reference_steps, most)},
            {"own_rates", rate_data(view.steps, most)},
            {"reference_rates", rate_data(view.reference_steps, most)},
            {"layers", layer_data(view.steps, budget, pools)}};
  if (const std::size_t steps = std::max(view.steps.size(), view.reference_steps.size()); steps > most) {
    data["note"] = fmt::format("Of {}, the highest values in each of {} stretches are drawn.", counted(steps, "step"),
                               with_commas(most));
  }
  return data;
}

}  // namespace opscope::html
