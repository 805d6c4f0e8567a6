#include "plan/balance/files.h"

#include <algorithm>

#include "plan/format.h"
#include "plan/input/text.h"
#include "plan/model/mindformers_keys.h"

namespace opscope::plan {
namespace {

DescribedKind read_kind(const DocumentNode& entry) {
  const DocumentNode& place = entry.at({"type"});
  DescribedKind kind{
      .place = static_cast<DescribedKind::Place>(parse_choice(place.text(), place.place, DescribedKind::kPlaceNames))};
  std::vector<std::string_view> keys = {"name",         "type",     "model_name",      "time",
                                        "forward_time", "nb_layer", "memory_parameter"};
  for (const RecomputeKeys& type : kRecomputeKeys) keys.insert(keys.end(), {type.memory, type.coefficient, type.time});
  entry.allow_only(keys);
  const DocumentNode& count = entry.at({"nb_layer"});
  kind.name = entry.text_or({"name", "type"}, "");
  kind.count = parse_integer(count.text(), count.place, 1, kMostDescribedLayers);
  kind.lasting_memory = entry.at({"memory_parameter"}).megabytes();
  kind.forward = entry.at({"forward_time", "time"}).number();
  for (const Recompute type : kRecomputeTypes) {
    const RecomputeKeys& key = kRecomputeKeys[type];
    const double coefficient = entry.number_or({key.coefficient}, key.usual_coefficient);
    kind.backward[type] = entry.number_or({key.time}, backward_time(kind.forward, coefficient));
    if (const DocumentNode* const saved = entry.find({key.memory})) kind.activations[type] = saved->megabytes();
  }
  if (kind.place == DescribedKind::Place::kBody &&
      std::ranges::none_of(kind.activations, &std::optional<double>::has_value))
    entry.refuse("'memory_activation' is missing");
  return kind;
}

// Within a cell the most recomputed layers come first, as in MindFormers.
Placement spread_over_kinds(const Placement& by_type, const Layers& layers) {
  Placement placement(by_type.cells(), static_cast<int>(layers.kinds.size()));
  int kind = 0;
  int used = 0;
  for (int cell = 0; cell < by_type.cells(); ++cell) {
    for (const Recompute type : {kFull, kBoth, kCommunication, kSelective, kNone}) {
      for (int index = 0; index < by_type.at(cell, 0, type); ++index, ++used) {
        for (; kind + 1 < placement.kinds() && used == layers.kinds[kind].count; used = 0) ++kind;
        ++placement.at(cell, kind, type);
      }
    }
  }
  return placement;
}

void read_matrices(const DocumentNode& plan, const Pipeline& pipeline, int kind, Placement& placement) {
  for (const DocumentNode& matrix : plan.entries()) {
    const Recompute type = kRecomputeTypes[parse_choice(matrix.key, matrix.place, kRecomputeNames)];
    const std::vector<int> counts = numbers_by_cell(matrix, pipeline.stages, pipeline.chunks);
    if (std::ranges::min(counts) < 0) matrix.refuse("a number of layers cannot be negative");
    for (int index = 0; index < pipeline.cells(); ++index) {
      placement.at(pipeline.cell_of(index / pipeline.stages, index % pipeline.stages), kind, type) = counts[index];
    }
  }
}

}  // namespace

LayerDescription read_description(const DocumentNode& root) {
  const DocumentNode* const constant = root.find({"constant_memory"});
  LayerDescription description{.name = root.text_or({"name"}, "layers"),
                               .constant_memory = constant != nullptr ? constant->megabytes() : 0};
  const DocumentNode& entries = root.at({"layers_description"});
  int body_layers = 0;
  for (const DocumentNode& entry : entries.list()) {
    const DescribedKind& kind = description.kinds.emplace_back(read_kind(entry));
    if (kind.place == DescribedKind::Place::kBody) body_layers += kind.count;
    if (body_layers > kMostDescribedLayers)
      entries.refuse(fmt::format("there can be at most {} layers", kMostDescribedLayers));
  }
  if (body_layers == 0) entries.refuse("no layer has the type BODY");
  return description;
}

Placement typed_layers(const DocumentNode& recompute_config, const std::vector<int>& layers, int stages) {
  const std::vector<int> full = recomputed_by_cell(recompute_config.find({"recompute"}), layers, stages);
  const std::vector<int> selective = recomputed_by_cell(recompute_config.find({"select_recompute"}), layers, stages);
  const std::vector<int> communication =
      recomputed_by_cell(recompute_config.find({"select_comm_recompute"}), layers, stages);
  Placement placement(static_cast<int>(layers.size()), 1);
  for (int cell = 0; cell < placement.cells(); ++cell) {
    // Each count starts from the cell's first layer.
    const int both = std::max(full[cell], std::min(selective[cell], communication[cell]));
    const int any = std::max({full[cell], selective[cell], communication[cell]});
    placement.at(cell, 0, kFull) = full[cell];
    placement.at(cell, 0, kBoth) = both - full[cell];
    placement.at(cell, 0, selective[cell] > communication[cell] ? kSelective : kCommunication) = any - both;
    placement.at(cell, 0, kNone) = layers[cell] - any;
  }
  return placement;
}

Placement read_placement(const DocumentNode& root, const Problem& problem) {
  const Pipeline& pipeline = problem.pipeline;
  const int kinds = static_cast<int>(problem.layers.kinds.size());
  if (const DocumentNode* const each = root.find({"kinds"})) {
    if (std::ssize(each->list()) != kinds) each->refuse(fmt::format("expected {} kinds of layer", kinds));
    Placement placement(pipeline.cells(), kinds);
    for (int kind = 0; kind < kinds; ++kind)
      read_matrices(each->children[kind].at({"plan"}), pipeline, kind, placement);
    return placement;
  }
  if (const DocumentNode* const plan = root.find({"plan"})) {
    Placement by_type(pipeline.cells(), 1);
    read_matrices(*plan, pipeline, 0, by_type);
    return spread_over_kinds(by_type, problem.layers);
  }
  const DocumentNode* const model = root.find({"model"});
  const DocumentNode& offset = (model != nullptr ? model->at({"model_config"}) : root).at({"offset"});
  const DocumentNode* const nested = root.find({"recompute_config"});
  const std::vector<int> layers = layers_by_offset(&offset, problem.layers.count() + problem.layers.counted_in_tail,
                                                   pipeline.stages, pipeline.chunks);
  const Placement listed = typed_layers(nested != nullptr ? *nested : root, layers, pipeline.stages);
  Placement by_type(pipeline.cells(), 1);
  for (int index = 0; index < pipeline.cells(); ++index) {
    const int cell = pipeline.cell_of(index / pipeline.stages, index % pipeline.stages);
    int surplus = cell == pipeline.cells() - 1 ? problem.layers.counted_in_tail : 0;
    for (const Recompute type : kRecomputeTypes) {
      by_type.at(cell, 0, type) = std::max(0, listed.at(index, 0, type) - surplus);
      surplus = std::max(0, surplus - listed.at(index, 0, type));
    }
  }
  return spread_over_kinds(by_type, problem.layers);
}

}  // namespace opscope::plan
