#include "report/html/plan_page.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "plan/input/text.h"
#include "report/html/packing.h"
#include "report/html/page.h"
#include "report/plan/pictures.h"
#include "report/plan/table.h"
#include "report/plan/wording.h"
#include "report/text.h"

namespace opscope::html {
namespace {

using namespace plan;

constexpr std::size_t kMostLayouts = 20;
constexpr std::size_t kMostTasks = 120'000;  // of all layouts together
constexpr double kMillisecond = 1e-3;

// A task is [stage, pass, chunk, micro-batch, start, end], in millionths of the step.
Json timeline_data(const Scene& scene, std::size_t most) {
  Timeline timeline;
  try {
    timeline = play(scene);
  } catch (const Error& error) {
    return {{"note", fmt::format("There is no timeline: {}.", error.what())}};
  }
  Json data{{"seconds", timeline.end * kMillisecond},
            {"chunks", scene.pipeline.chunks},
            {"passes", kPassNames},
            {"tasks", Json::array()}};
  if (timeline.tasks.size() > most) {
    data["note"] = fmt::format("The first {} of {} are drawn. -o FILE.trace.json writes all for Perfetto.",
                               with_commas(most), counted(timeline.tasks.size(), "task"));
    std::ranges::stable_sort(timeline.tasks, {}, &TimedTask::start);
    timeline.tasks.resize(most);
  }
  const auto millionths = [&](double time) { return timeline.end > 0 ? std::lround(1e6 * time / timeline.end) : 0; };
  Json& tasks = data["tasks"];
  for (const auto& [task, stage, start, end] : timeline.tasks) {
    tasks.push_back({stage, static_cast<int>(task.pass), task.chunk, task.unit / scene.pipeline.splits,
                     millionths(start), millionths(end)});
  }
  return data;
}

// Times are in seconds and sizes in bytes.
Json layout_data(const Estimate& estimate, std::size_t most_tasks) {
  const plan::ParallelLayout& layout = estimate.layout;
  std::string name = fmt::format("tp {}, pp {}", layout.tp, layout.pp);
  if (layout.cp > 1) name += fmt::format(", cp {}", layout.cp);
  if (layout.ep > 1) name += fmt::format(", ep {}", layout.ep);
  Json data{{"name", fmt::format("{}, dp {}", name, layout.dp)},
            {"description", layout_words(estimate)},
            {"fits", estimate.fits()},
            {"seconds", estimate.step_time},
            {"mfu", estimate.mfu},
            {"memory_note", "The parts need not all peak at once, and the peak includes the allocator's reserve."},
            {"budget", estimate.budget},
            {"fullest_stage", estimate.fullest_stage},
            {"timeline", timeline_data(scene_of("", estimate), most_tasks)}};
  for (std::size_t part = 0; part < kTimeParts.size(); ++part) {
    const std::string_view key = kTimeParts[part].key;
    data["time"][fmt::format("{}{}", key, key.size() == 2 ? " traffic" : "")] = brief(estimate.times[part]);
  }
  for (const StageMemory& stage : estimate.stages) {
    Json& entry = data["stages"].emplace_back(Json{{"layers", stage.layers}, {"peak", brief(stage.reserved)}});
    for (std::size_t part = 0; part < kMemoryParts.size(); ++part) {
      entry["parts"][std::string(kMemoryParts[part].key)] = brief(stage.parts[part]);
    }
  }
  return data;
}

// Of the mean stage.
Json time_data(const Problem& problem, const Replay& plan) {
  CellCost mean;
  for (const CellCost& cell : plan.cells)
    mean.add(cell, 1.0 * problem.pipeline.micro_batches / problem.pipeline.stages);
  const double sends = plan.bubble.communication;
  const auto seconds = [](double time) { return brief(std::max(time, 0.0) * kMillisecond); };
  return {{"compute", seconds(mean.total() - mean.recompute)},
          {"recompute", seconds(mean.recompute)},
          {"sends", seconds(sends)},
          {"bubble", seconds(plan.time - mean.total() - sends)}};
}

Json layout_data(std::string_view name, std::string_view description, const Problem& problem, const Replay& plan) {
  Json data{{"name", name},
            {"description", description},
            {"fits", plan.fits},
            {"seconds", plan.time * kMillisecond},
            {"budget", problem.budget * kMiB},
            {"fullest_stage", std::ranges::max_element(plan.peaks) - plan.peaks.begin()},
            {"timeline", timeline_data(scene_of("", problem, plan), kMostTasks / 2)}};
  data["time"] = time_data(problem, plan);
  const std::vector<int> layers_by_cell = plan.placement.layers();
  for (int stage = 0; stage < problem.pipeline.stages; ++stage) {
    int layers = 0;
    for (int chunk = 0; chunk < problem.pipeline.chunks; ++chunk) {
      layers += layers_by_cell[problem.pipeline.cell_of(chunk, stage)];
    }
    const double peak = plan.peaks[stage] * kMiB;
    const double lasting = plan.lasting[stage] * kMiB;
    data["stages"].push_back({{"layers", layers},
                              {"peak", brief(peak)},
                              {"parts", {{"lasting", brief(lasting)}, {"activations", brief(peak - lasting)}}}});
  }
  return data;
}

std::string plan_page(const std::string& text, Json layouts, std::string_view memory_unit, std::string_view note) {
  const Json data{{"heading", text.substr(0, text.find('\n'))},
                  {"text", text},
                  {"memory_unit", memory_unit},
                  {"note", note},
                  {"layouts", std::move(layouts)}};
  return page("plan", serialize(data, -1), text);
}

}  // namespace

std::string estimates_page(const std::string& text, std::span<const Estimate> estimates) {
  const auto shown = estimates.first(std::min(estimates.size(), kMostLayouts));
  Json layouts = Json::array();
  for (const Estimate& estimate : shown) layouts.push_back(layout_data(estimate, kMostTasks / shown.size()));
  const std::string note = fmt::format("The best {} of {} layouts are drawn.", shown.size(), estimates.size());
  return plan_page(text, std::move(layouts), "GiB", shown.size() < estimates.size() ? note : "");
}

std::string balance_page(const std::string& text, const Balance& balance) {
  Json layouts = Json::array();
  if (balance.plan) {
    const char* const origin = balance.lower_bound > 0 ? "The fastest plan that was found" : "The plan that was given";
    layouts.push_back(layout_data("plan", origin, balance.problem, *balance.plan));
  }
  if (balance.plan && balance.even) {
    layouts.push_back(
        layout_data("even split", "The best even split with one recompute type", balance.problem, *balance.even));
  }
  return plan_page(text, std::move(layouts), "MB", "");
}

}  // namespace opscope::html
