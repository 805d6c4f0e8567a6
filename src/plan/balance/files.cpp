#include "plan/balance/files.h"

#include <algorithm>

#include "plan/format.h"
#include "plan/input/text.h"
#include "plan/model/mindformers_keys.h"

namespace opscope::plan {
namespace {

constexpr int kMostLayers = 4096;

LayerKind read_kind(const Node& entry) {
  std::vector<std::string_view> keys = {"name",         "type",     "model_name",      "time",
                                        "forward_time", "nb_layer", "memory_parameter"};
  for (const RecomputeKeys& type : kRecomputeKeys) keys.insert(keys.end(), {type.memory, type.coefficient, type.time});
  entry.allow_only(keys);
  const Node& count = entry.at({"nb_layer"});
  LayerKind kind{entry.text_or({"name", "type"}, ""), parse_integer(count.text(), count.place, 1, kMostLayers),
                 entry.at({"memory_parameter"}).megabytes()};
  const double forward = entry.at({"forward_time", "time"}).number();
  std::array<double, kRecomputeTypes.size()> backward{};
  for (const Recompute type : kRecomputeTypes) {
    const RecomputeKeys& key = kRecomputeKeys[type];
    backward[type] =
        entry.number_or({key.time}, 2 * forward * (1 + entry.number_or({key.coefficient}, key.usual_coefficient)));
  }
  for (const Recompute type : kRecomputeTypes) {
    if (const Node* const saved = entry.find({kRecomputeKeys[type].memory})) {
      kind.costs[type] = {forward, backward[kNone], std::ranges::min(backward) / 2, backward[type] - backward[kNone],
                          saved->megabytes()};
    } else if (type == kNone && lowered(entry.at({"type"}).text()) != "body") {
      kind.costs[type] = {forward, backward[kNone], backward[kNone] / 2};
    }
  }
  if (std::ranges::none_of(kind.costs, &std::optional<CellCost>::has_value))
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

void read_matrices(const Node& plan, const Pipeline& pipeline, int kind, Placement& placement) {
  for (const Node& matrix : plan.entries()) {
    const Recompute type = kRecomputeTypes[parse_choice(matrix.key, matrix.place, kRecomputeNames)];
    const std::vector<int> counts = numbers_by_cell(matrix, pipeline.stages, pipeline.chunks);
    if (std::ranges::min(counts) < 0) matrix.refuse("a number of layers cannot be negative");
    for (int index = 0; index < pipeline.cells(); ++index) {
      placement.at(pipeline.cell_of(index / pipeline.stages, index % pipeline.stages), kind, type) = counts[index];
    }
  }
}

}  // namespace

Layers read_layers(const Node& root) {
  constexpr std::array<std::string_view, 3> kTypes = {"HEAD", "BODY", "TAIL"};
  const Node* const constant = root.find({"constant_memory"});
  Layers layers{.constant_memory = constant != nullptr ? constant->megabytes() : 0};
  const Node& entries = root.at({"layers_description"});
  for (const Node& entry : entries.list()) {
    const Node& type = entry.at({"type"});
    const std::string_view place = kTypes[parse_choice(type.text(), type.place, kTypes)];
    LayerKind kind = read_kind(entry);
    if (place == "BODY") {
      layers.kinds.push_back(std::move(kind));
    } else {
      (place == "HEAD" ? layers.head : layers.tail).add(kind.costs[kNone].value_or(CellCost{}), kind.count);
      (place == "HEAD" ? layers.head_memory : layers.tail_memory) += kind.count * kind.memory;
    }
    if (layers.count() > kMostLayers) entries.refuse(fmt::format("there can be at most {} layers", kMostLayers));
  }
  if (layers.kinds.empty()) entries.refuse("no layer has the type BODY");
  return layers;
}

Placement typed_layers(const Node& recompute_config, const std::vector<int>& layers, int stages) {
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

Placement read_placement(const Node& root, const Problem& problem) {
  const Pipeline& pipeline = problem.pipeline;
  const int kinds = static_cast<int>(problem.layers.kinds.size());
  if (const Node* const each = root.find({"kinds"})) {
    if (std::ssize(each->list()) != kinds) each->refuse(fmt::format("expected {} kinds of layer", kinds));
    Placement placement(pipeline.cells(), kinds);
    for (int kind = 0; kind < kinds; ++kind)
      read_matrices(each->children[kind].at({"plan"}), pipeline, kind, placement);
    return placement;
  }
  if (const Node* const plan = root.find({"plan"})) {
    Placement by_type(pipeline.cells(), 1);
    read_matrices(*plan, pipeline, 0, by_type);
    return spread_over_kinds(by_type, problem.layers);
  }
  const Node* const model = root.find({"model"});
  const Node& offset = (model != nullptr ? model->at({"model_config"}) : root).at({"offset"});
  const Node* const nested = root.find({"recompute_config"});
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
