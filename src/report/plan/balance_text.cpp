// The reports of `opscope balance`, for a terminal.
#include <algorithm>
#include <cmath>

#include "plan/format.h"
#include "report/plan/launch.h"
#include "report/plan/results.h"
#include "report/plan/table.h"
#include "report/plan/wording.h"
#include "report/text.h"

namespace opscope::plan {
namespace {

std::string stage_table(const Problem& problem, const Replay& plan) {
  const Pipeline& pipeline = problem.pipeline;
  std::vector<TableRow> rows(pipeline.stages + 1);
  rows[0] = {"stage"};
  for (int stage = 0; stage < pipeline.stages; ++stage) rows[stage + 1] = {std::to_string(stage)};
  const auto add_column = [&](std::string_view name, const std::vector<int>& by_cell) {
    if (std::ranges::max(by_cell) == 0) return;
    rows[0].emplace_back(name);
    const std::vector<std::vector<int>> matrix = by_chunk_and_stage(pipeline, by_cell);
    for (int stage = 0; stage < pipeline.stages; ++stage) {
      std::string& cell = rows[stage + 1].emplace_back();
      for (const std::vector<int>& chunk : matrix) cell += fmt::format("{}{}", cell.empty() ? "" : "+", chunk[stage]);
    }
  };
  add_column("layers", plan.placement.layers());
  for (const Recompute type : kRecomputeTypes) add_column(kRecomputeNames[type], plan.placement.of_type(type));
  rows[0].insert(rows[0].end(), {"busy", "peak MB"});
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    const double busy = plan.time > 0 ? busy_time(pipeline, plan.cells, stage) / plan.time : 0;
    rows[stage + 1].insert(
        rows[stage + 1].end(),
        {percent(busy), whole(plan.peaks[stage]) + (plan.peaks[stage] > problem.budget && !plan.fits ? " !" : "")});
  }
  return table(rows);
}

std::string verdict(const Balance& balance, const Replay& plan) {
  std::string time = figure(plan.time) + " ms";
  const std::string none =
      balance.problem.rule ? "; no plan that recomputes this way is faster" : "; no plan is faster";
  if (balance.lower_bound >= plan.time) {
    time += none;
  } else if (balance.lower_bound > 0) {
    time += fmt::format("{} than {} ({} less)", none, figure(balance.lower_bound),
                        percent(1 - balance.lower_bound / plan.time));
  }
  std::string gain = "no even split with one recompute type fits";
  if (balance.even && balance.even->time > 0) {
    const double share = 1 - plan.time / balance.even->time;
    gain = fmt::format("{} {} time than the best even split with one recompute type, {} ms", percent(std::abs(share)),
                       share < 0 ? "more" : "less", figure(balance.even->time));
  }
  const auto share = [&](double idle) {
    return percent(plan.time > 0 ? std::round(1e6 * idle / plan.time) / 1e6 + 0.0 : 0);
  };
  const Bubble& bubble = plan.bubble;
  return paragraph("Time     ", time) + paragraph("Gain     ", gain) +
         paragraph("Memory   ", fmt::format("{}: {} of {} MB on stage {}", plan.fits ? "fits" : "DOES NOT FIT",
                                            whole(plan.peak()), whole(balance.problem.budget),
                                            std::ranges::max_element(plan.peaks) - plan.peaks.begin())) +
         paragraph("Idle     ",
                   fmt::format("{} from the schedule, {} from imbalance, {} from recomputation, {} from sends",
                               share(bubble.schedule), share(bubble.imbalance), share(bubble.recompute),
                               share(bubble.communication)));
}

}  // namespace

std::string balance_text(const std::string& name, const Subject* subject, const ModelBalance& result) {
  const Balance& balance = result.balance;
  const Pipeline& pipeline = balance.problem.pipeline;
  std::string text = fmt::format(
      "{}: {} on {} x {}, {} micro-batch{}, {}\n\n", printable(name), counted(balance.problem.layers.count(), "layer"),
      counted(pipeline.stages, "stage"), counted(pipeline.chunks, "chunk"), pipeline.micro_batches,
      pipeline.micro_batches == 1 ? "" : "es", kScheduleNames[static_cast<int>(pipeline.schedule)]);
  const std::string notes = subject != nullptr ? notes_text(subject->setup) : "";
  if (!balance.plan) {
    return text +
           fmt::format("{} in {} MB. A budget of {} MB would do.\n",
                       balance.is_decided ? "Nothing fits" : "No plan was found that fits",
                       whole(balance.problem.budget), whole(std::ceil(balance.enough_memory))) +
           notes;
  }
  text += verdict(balance, *balance.plan);
  if (result.estimate) {
    text += paragraph("Step     ", fmt::format("{} with gradient traffic and the optimizer, MFU {}",
                                               duration(result.estimate->step_time), percent(result.estimate->mfu)));
  }
  text += notes + "\n" + stage_table(balance.problem, *balance.plan);
  if (subject != nullptr && result.estimate)
    return text + "\nFor details:\n" + command_line_of(*subject, *result.estimate);
  return text + "\n-o FILE writes it for MindFormers (.yaml) or Megatron (.sh), or draws it (.html, .svg).\n";
}

std::string memory_fit_text(const MemoryFit& fit) {
  std::vector<TableRow> figures;
  figures.reserve(fit.figures.size());
  for (const MemoryFit::Figure& each : fit.figures)
    figures.push_back(
        {std::string(each.name), each.is_determined ? fmt::format("{:.1f}", each.value) : "undetermined"});
  std::vector<TableRow> residuals = {{"dry run", "stage", "measured", "fitted", "residual"}};
  for (const MemoryFit::Residual& each : fit.residuals) {
    residuals.push_back({each.file, std::to_string(each.stage), whole(each.measured), whole(each.fitted),
                         whole(each.measured - each.fitted)});
  }
  std::string text = "Memory in MB, fitted with no figure below 0\n" + table(figures, 1) + "\n" + table(residuals, 1);
  if (fit.is_determined()) {
    return text + (fit.spare_equations == 0
                       ? "\nThere are only as many measurements as figures, so a wrong one may not show.\n"
                       : "");
  }
  if (fit.further_runs.empty())
    return text +
           "\nThese stages cannot determine every figure. Add a dry run with more stages or more layers, with "
           "--dry-run FILE.\n";
  text += fmt::format(
      "\nThese stages cannot determine every figure. Measure each stage of {}, and add it with --dry-run FILE:\n",
      fit.further_runs.size() == 1 ? "this dry run" : "each of these dry runs");
  for (const Placement& run : fit.further_runs) text += "\n" + dry_run_yaml(run);
  return text;
}

}  // namespace opscope::plan
