#include "plan/balance/memory_fit.h"

#include <algorithm>

#include "plan/balance/files.h"
#include "plan/format.h"
#include "plan/input/text.h"
#include "plan/linear_algebra.h"
#include "plan/model/mindformers_keys.h"

namespace opscope::plan {
namespace {

struct DryRun {
  Placement placement;
  std::vector<std::pair<int, double>> peaks;  // by stage
};

DryRun read_dry_run(const DocumentNode& root, int layers) {
  const DocumentNode& pipeline = root.at({"pipeline_config"});
  const DocumentNode& count = pipeline.at({"pipeline_num"});
  const int stages = parse_integer(count.text(), count.place, 2, layers);
  DryRun run{typed_layers(root.section("recompute_config"),
                          layers_by_offset(pipeline.find({"offset"}), layers, stages, 1), stages)};
  const DocumentNode& usage = root.at({"memory_usage"});
  const auto megabytes = [](const DocumentNode& node) { return parse_memory(node.text(), node.place, kMiB) / kMiB; };
  if (const DocumentNode* const head = usage.find({"head_memory"})) run.peaks.emplace_back(0, megabytes(*head));
  if (const DocumentNode* const body = usage.find({"body_memories"})) {
    const std::vector<DocumentNode>& ids = body->at({"stage_id"}).list();
    const std::vector<DocumentNode>& peaks = body->at({"memories"}).list();
    if (ids.size() != peaks.size())
      body->refuse(fmt::format("there are {} stages but {} memories", ids.size(), peaks.size()));
    for (std::size_t index = 0; index < ids.size(); ++index) {
      run.peaks.emplace_back(parse_integer(ids[index].text(), ids[index].place, 0, stages - 1),
                             megabytes(peaks[index]));
    }
  }
  if (const DocumentNode* const tail = usage.find({"tail_memory"}))
    run.peaks.emplace_back(stages - 1, megabytes(*tail));
  if (run.peaks.empty()) usage.refuse("no stage's memory is given");
  return run;
}

// Columns: parameters, the activations of each type, head, tail, constant.
Vector equation(const Placement& placement, int stage, std::span<const Recompute> types) {
  Vector row = {1.0 * placement.of_kind(stage, 0)};
  for (const Recompute type : types) row.push_back(1.0 * (placement.cells() - stage) * placement.at(stage, 0, type));
  row.insert(row.end(), {stage == 0 ? 1.0 : 0.0, stage == placement.cells() - 1 ? 1.0 : 0.0, 1.0});
  return row;
}

// A layer has moved from every second stage to the one after it, or back, and the stages take the types in turn.
Placement varied_run(std::vector<int> layers, std::span<const Recompute> types, int shift, std::size_t turn) {
  Placement run(static_cast<int>(layers.size()), 1);
  for (int stage = 0; stage < run.cells(); ++stage) {
    if (stage % 2 == 0 && stage + 1 < run.cells() && layers[stage] > shift && layers[stage + 1] > -shift) {
      layers[stage] -= shift;
      layers[stage + 1] += shift;
    }
    run.at(stage, 0, types[(stage + turn) % types.size()]) = layers[stage];
  }
  return run;
}

std::vector<Placement> further_runs(Span known, int layers, int stages, std::span<const Recompute> types) {
  std::vector<int> even;
  even_split(layers, stages, even);
  std::vector<Placement> runs;
  while (true) {
    Span best = known;
    Placement best_run;
    for (const int shift : {0, 1, -1}) {
      for (std::size_t turn = 0; turn < types.size(); ++turn) {
        const Placement run = varied_run(even, types, shift, turn);
        Span grown = known;
        for (int stage = 0; stage < stages; ++stage) grown.add(equation(run, stage, types));
        if (grown.rank() <= best.rank()) continue;
        best = grown;
        best_run = run;
      }
    }
    if (best.rank() == known.rank()) return runs;
    known = best;
    runs.push_back(best_run);
  }
}

}  // namespace

bool MemoryFit::is_determined() const { return std::ranges::all_of(figures, &Figure::is_determined); }

MemoryFit fit_memory(std::span<const std::string> files) {
  MemoryFit fit;
  std::vector<DryRun> runs;
  for (const std::string& file : files) {
    const DocumentNode root = read_document(file);
    const DocumentNode& count = root.at({"pipeline_config"}).at({"num_layer"});
    const int layers = parse_integer(count.text(), count.place, 1, 4096);
    runs.push_back(read_dry_run(root, layers));
    if (fit.layers == 0) fit.layers = layers;
    if (const DocumentNode* const times = root.find({"time_config"}); times != nullptr && !fit.times) {
      fit.times = {times->at({"head"}).number(), times->at({"body"}).number(), times->at({"tail"}).number()};
    }
  }
  std::vector<Recompute> types;
  fit.figures.push_back({"memory_parameter"});
  for (const Recompute type : kRecomputeTypes) {
    if (std::ranges::none_of(runs,
                             [&](const DryRun& run) { return std::ranges::max(run.placement.of_type(type)) > 0; }))
      continue;
    types.push_back(type);
    fit.figures.push_back({kRecomputeKeys[type].memory});
  }
  fit.figures.insert(fit.figures.end(), {{"head"}, {"tail"}, {"constant"}});

  Rows rows;
  Vector peaks;
  Span known;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const auto& [stage, peak] : runs[run].peaks) {
      known.add(rows.emplace_back(equation(runs[run].placement, stage, types)));
      peaks.push_back(peak);
      fit.residuals.push_back({files[run], stage, peak});
    }
  }
  const Vector values = non_negative_least_squares(rows, peaks);
  for (std::size_t row = 0; row < rows.size(); ++row) fit.residuals[row].fitted = dot(rows[row], values);
  for (std::size_t column = 0; column < values.size(); ++column) {
    Vector alone(values.size());
    alone[column] = 1;
    fit.figures[column].value = values[column];
    fit.figures[column].is_determined = known.contains(alone);
  }
  fit.spare_equations = static_cast<int>(rows.size()) - known.rank();
  if (!fit.is_determined()) fit.further_runs = further_runs(known, fit.layers, runs.front().placement.cells(), types);
  return fit;
}

}  // namespace opscope::plan
