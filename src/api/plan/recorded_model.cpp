#include "api/plan/recorded_model.h"

#include <algorithm>

#include "api/plan/recorded_pass.h"
#include "api/runs.h"
#include "base/utf8.h"
#include "plan/format.h"
#include "plan/input/document.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

// python/opscope/_describe writes it beside its recordings.
constexpr const char* kFactsFile = "/model-facts.json";
constexpr std::size_t kMostPasses = 16;
constexpr int kLongestUsualSequence = 4096;

// The first is the one with the longest sequences, in 16 bits if there is such a one.
using Passes = std::vector<PassDescription>;

void order_passes(Passes& passes) {
  std::ranges::reverse(passes);  // the first step also builds the model
  std::ranges::stable_sort(
      passes, {}, [](const PassDescription& pass) { return std::pair(pass.count.numerics, -pass.count.length); });
  const std::size_t layers = passes.front().model.kinds.size();
  std::erase_if(passes, [&](const PassDescription& pass) { return pass.model.kinds.size() != layers; });
}

// False if no other pass is short enough to tell.
bool fit_lengths(Passes& passes) {
  PassDescription& main = passes.front();
  const PassDescription* shortest = &main;
  for (const PassDescription& pass : passes) {
    if (pass.count.numerics == main.count.numerics) shortest = &pass;
  }
  if (shortest->count.length > 0.8 * main.count.length) return false;
  for (std::size_t layer = 0; layer < main.model.kinds.size(); ++layer)
    fit_length(main.model.kinds[layer], main.count.length, shortest->model.kinds[layer], shortest->count.length);
  return true;
}

// What grows with the length is taken to have the share that it has in 16 bits.
void add_other_numerics(Passes& passes) {
  for (const PassDescription& pass : passes) {
    if (pass.count.numerics == passes.front().count.numerics) continue;
    const auto figure =
        pass.count.numerics == Numerics::kFp32 ? &LayerShape::saved_in_fp32 : &LayerShape::saved_under_autocast;
    const auto alike = std::ranges::find_if(passes, [&](const PassDescription& other) {
      return other.count.numerics == passes.front().count.numerics && other.count.length == pass.count.length;
    });
    for (std::size_t layer = 0; layer < pass.model.kinds.size(); ++layer) {
      LayerShape& shape = passes.front().model.kinds[layer];
      const TokenFigure& saved = alike == passes.end() ? shape.saved_bytes : alike->model.kinds[layer].saved_bytes;
      const double narrow = saved.fixed + saved.per_key * pass.count.length;
      const double growth = narrow > 0 ? (pass.model.kinds[layer].*figure).fixed / narrow : 0;
      shape.*figure = {growth * shape.saved_bytes.fixed, growth * shape.saved_bytes.per_key};
    }
  }
}

void merge_kinds(ModelDescription& model) {
  std::vector<LayerShape> kinds;
  for (int& kind : model.order) {
    LayerShape layer = model.kinds[kind];
    const auto known = std::ranges::find_if(kinds, [&](const LayerShape& other) {
      layer.name = other.name;
      return layer == other;
    });
    const auto index = static_cast<int>(known - kinds.begin());
    if (known == kinds.end()) kinds.push_back(model.kinds[kind]);
    kind = index;
  }
  model.kinds = std::move(kinds);
}

void add_idle_parameters(double total, ModelDescription& model) {
  double idle = total - model.head_parameters - model.tail_parameters;
  for (const int kind : model.order)
    idle -= model.kinds[kind].parameters + model.kinds[kind].experts.count * model.kinds[kind].experts.parameters;
  for (const Tower& tower : model.towers) idle -= tower.whole.parameters;
  double& outer = model.towers.empty() ? model.tail_parameters : model.head_parameters;
  outer = std::max(0.0, outer + idle);
  if (idle > total / 50)
    model.notes.push_back(fmt::format("{:.0f}% of the parameters did not run; their memory counts, but not their work",
                                      100 * idle / total));
}

void note_what_was_seen(const PassDescription& pass, std::vector<std::string>& notes) {
  if (pass.experts_run_whole > 0)
    notes.emplace_back("its code runs every expert on every token; it is priced as if each token went only to its own");
  if (pass.has_unread_mask)
    notes.emplace_back(
        "the pattern of an attention mask could not be read; it is priced as causal or full, with no window");
  if (!pass.unknown_ops.empty())
    notes.push_back("the arithmetic of these kernels is not priced: " + valid_utf8(joined(pass.unknown_ops, ", ")));
  double products = 0;
  double others = 0;
  for (const LayerShape& layer : pass.model.kinds) {
    for (const WeightProduct& product : layer.products) products += 2.0 * product.inputs * product.outputs;
    products += 2 * layer.experts.top_k * layer.experts.parameters;
    others += layer.other_flops.fixed;
  }
  if (others > products) {
    notes.emplace_back(
        "most of its work is not a product for each token, so its time is rough, and only --framework pytorch prices "
        "what it really keeps");
  }
  for (const Tower& tower : pass.model.towers) {
    if (tower.tokens > 0)
      notes.push_back(fmt::format(
          "each sequence is taken to come with one input of {} tokens to {}; --set tower_inputs=N changes that",
          tower.tokens, tower.whole.name));
  }
}

ModelDescription finished(PassDescription main, double parameters) {
  add_idle_parameters(parameters, main.model);
  note_what_was_seen(main, main.model.notes);
  merge_kinds(main.model);
  return std::move(main.model);
}

ModelDescription model_of_config(const Trace& trace, const DocumentNode& facts) {
  ParameterSizes sizes = parameter_sizes(trace);
  // The leaves from which its backward passes start are no part of the model.
  std::erase_if(sizes, [](const auto& entry) { return entry.first.starts_with('#'); });
  const std::vector<ModelPass> recorded = forward_passes(trace);
  const std::vector<DocumentNode>& listed = facts.at({"passes"}).list();
  if (listed.size() != recorded.size()) fail("it has {} of its {} passes", recorded.size(), listed.size());
  Passes passes;
  std::map<std::string, Tower> towers;
  for (std::size_t index = 0; index < listed.size(); ++index) {
    if (!listed[index].at({"counts"}).boolean()) continue;
    Twins twins;
    for (const DocumentNode& twin : listed[index].at({"twins"}).entries()) twins[twin.key] = twin.text();
    if (const std::string& tower = listed[index].at({"tower"}).text(); !tower.empty()) {
      towers[tower] = describe_tower(trace, recorded[index], sizes, twins);
    } else {
      passes.push_back(describe_pass(trace, recorded[index], sizes, twins));
    }
  }
  if (passes.empty()) fail("its model did not run");
  order_passes(passes);
  const bool has_any_length = fit_lengths(passes);
  add_other_numerics(passes);
  ModelDescription& model = passes.front().model;
  for (const DocumentNode& listed_tower : facts.at({"towers"}).entries()) {
    Tower& tower = model.towers.emplace_back(towers[listed_tower.key]);
    tower.whole.name = listed_tower.key;
    tower.whole.parameters = listed_tower.number();
  }
  for (const DocumentNode& note : facts.at({"notes"}).list()) model.notes.push_back(note.text());
  model.source = "a dry run of " + facts.at({"source"}).text();
  model.keeps_scores |= facts.at({"keeps_scores"}).boolean();
  const int positions = facts.at({"positions"}).integer();
  model.positions = facts.at({"has_position_table"}).boolean() ? positions : 0;
  model.sequence = !has_any_length                     ? static_cast<int>(passes.front().count.length)
                   : positions < kLongestUsualSequence ? positions
                                                       : 0;
  if (facts.at({"is_stand_in"}).boolean()) {
    for (LayerShape& layer : model.kinds) layer.saved_bytes = layer.traffic_bytes = {};
  }
  return finished(std::move(passes.front()), facts.at({"parameters"}).number());
}

// Frozen weights need no inputs kept.
bool has_frozen_weights(const Trace& trace, const ModelPass& pass) {
  std::set<std::string> trained;
  for (const Mark& mark : trace.marks) {
    const Value* const leaf = mark.kind == MarkKind::kGradient ? trace.find_value(mark.subject) : nullptr;
    if (leaf != nullptr) trained.insert(parameter_name(trace, *leaf));
  }
  return std::ranges::any_of(pass.ops, [&](const Op* op) {
    return std::ranges::any_of(values_read(trace, *op), [&](const Value* value) {
      const std::string name = parameter_name(trace, *value);
      return !name.empty() && !trained.contains(name);
    });
  });
}

ModelDescription model_of_program(const Trace& trace) {
  const ParameterSizes sizes = parameter_sizes(trace);
  std::vector<ModelPass> recorded = forward_passes(trace);
  std::erase_if(recorded, [](const ModelPass& pass) { return pass.ops.empty(); });
  if (recorded.empty()) fail("it has no forward pass of a model with a backward pass");
  recorded.resize(std::min(recorded.size(), kMostPasses));
  Passes passes;
  passes.reserve(recorded.size());
  for (const ModelPass& pass : recorded) passes.push_back(describe_pass(trace, pass, sizes, {}));
  const std::size_t count = passes.size();
  order_passes(passes);
  ModelDescription& model = passes.front().model;
  const double length = passes.front().count.length;
  model.sequence = static_cast<int>(length);
  model.source = "a recording";
  if (!fit_lengths(passes)) {
    model.notes.push_back(
        fmt::format("it was recorded only with sequences of {} tokens; at other lengths, all but attention is taken to "
                    "cost the same for each token, and no longer window is known",
                    length));
  }
  add_other_numerics(passes);
  if (passes.front().count.numerics != Numerics::k16Bit)
    model.notes.emplace_back(
        "it was recorded with fp32 weights; in other precisions, what its layers keep is scaled from that");
  if (passes.size() < count)
    model.notes.emplace_back("its passes ran different layers; only one kind of pass is priced");
  if (recorded.back().omits_calls) model.notes.emplace_back("calls of a model without gradients are not priced");
  if (has_frozen_weights(trace, recorded.back()))
    model.notes.emplace_back(
        "weights that got no gradient are priced as trained, with what the layers kept in the recording");
  double parameters = 0;
  for (const auto& [name, size] : sizes) parameters += size;
  return finished(std::move(passes.front()), parameters);
}

}  // namespace

std::optional<ModelDescription> recorded_model(const std::string& path) {
  refuse_watched(path);
  if (run_bytes(path) == 0) return std::nullopt;
  const Trace trace = open_run(path).front().read({.with_memory = true, .with_edges = false});
  try {
    if (trace.is_dump()) fail("a dump does not say what the layers keep");
    return is_file(path + kFactsFile) ? model_of_config(trace, read_document(path + kFactsFile))
                                      : model_of_program(trace);
  } catch (const Error& error) {
    fail("cannot take a model from {}: {}", path, error.what());
  }
}

}  // namespace opscope::plan
