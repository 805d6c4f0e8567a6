#include "analysis/laws/batch.h"

#include <algorithm>
#include <set>

namespace opscope::laws {
namespace {

struct Root {
  BatchSource source;
  const Value* value;
  const Op* op;
  const Value* shown;  // the view or part of it that an op has read
};

// `data[i:i + 32]` and `data[indices]`, unlike `tokens[:, :-1]`.
bool takes_few_rows(const Trace& trace, const Op& op, const Value& output) {
  const Value* const input = first_input(trace, op);
  if (input == nullptr || (trace.kind(op) != OpKind::kView && trace.meaning(op).role != OpRole::kIndex)) return false;
  const auto from = trace.layout(*input).shape;
  const auto to = trace.layout(output).shape;
  if (from.empty() || to.empty() || trace.element_count(output) * 2 > trace.element_count(*input)) return false;
  return to.size() < from.size() ? std::ranges::equal(to, from.last(to.size())) : to.front() < from.front();
}

std::optional<BatchSource> source_of(const LossGraph& graph, const Value& value, const Op* op) {
  const Trace& trace = graph.trace();
  if (op != nullptr && graph.training().code.loads_data(*op)) return BatchSource::kLoader;
  if (op == nullptr || graph.maker_of(value) == nullptr) {
    // Loops over a tensor cut all their batches at the start.
    return op != nullptr && op->outputs.size() > 1 && takes_few_rows(trace, *op, value) ? BatchSource::kSliced
                                                                                        : BatchSource::kKept;
  }
  if (op->module != 0) return std::nullopt;
  if (trace.kind(*op) == OpKind::kImport) return BatchSource::kImported;
  if (trace.kind(*op) == OpKind::kRandom) return BatchSource::kDrawn;
  if (!takes_few_rows(trace, *op, value)) return std::nullopt;
  const Op* const maker = trace.find_op(graph.through_copies(first_input(trace, *op))->op);
  return maker != nullptr && graph.training().code.loads_data(*maker) ? std::nullopt
                                                                      : std::optional(BatchSource::kSliced);
}

std::vector<Root> roots_of(const LossGraph& graph) {
  const Trace& trace = graph.trace();
  std::vector<std::pair<const Value*, const Value*>> pending;
  for (const Op* op : graph.ops()) {
    const auto inputs = graph.inputs_of(*op);
    if (std::ranges::none_of(inputs, [&](const Value* input) { return graph.is_learned(*input); })) continue;
    for (const Value* input : inputs) {
      if (!graph.is_learned(*input)) pending.emplace_back(input, input);
    }
  }
  std::vector<Root> roots;
  std::set<ValueId> seen;
  while (!pending.empty()) {
    const auto [value, shown] = pending.back();
    pending.pop_back();
    if (!seen.insert(value->id).second || trace.label(*value) != nullptr || value->origin == Origin::kUninitialized)
      continue;
    const Op* const op = trace.find_op(value->op);
    if (const auto source = source_of(graph, *value, op)) {
      if (trace.element_count(*value) > 1) roots.push_back({*source, value, op, shown});
      continue;
    }
    for (const Value* input : graph.inputs_of(*op))
      pending.emplace_back(input,
                           trace.kind(*op) == OpKind::kView || takes_few_rows(trace, *op, *value) ? shown : input);
  }
  return roots;
}

std::optional<std::uint64_t> checksum_of_root(const Trace& trace, const Root& root) {
  for (const Value* value : {root.shown, root.value}) {
    if (const auto own = checksum_of(trace, value)) return own;
    if (const auto lent = checksum_of(trace, trace.find_value(value->digest.lender))) return lent;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Batch> batch_of(const LossGraph& graph) {
  const Trace& trace = graph.trace();
  std::vector<Root> roots = roots_of(graph);
  // Noise that is added to a loader's batch does not make it another.
  if (std::ranges::count(roots, BatchSource::kLoader, &Root::source) != 0)
    std::erase_if(roots, [](const Root& root) { return root.source == BatchSource::kDrawn; });
  if (roots.empty()) return std::nullopt;
  const Root& largest = *std::ranges::max_element(roots, {}, [&](const Root& root) {
    const bool is_of_model = root.op != nullptr && root.op->module != 0;
    return std::tuple(root.source == BatchSource::kLoader, !is_of_model, trace.element_count(*root.value));
  });
  Batch batch{0, largest.source, largest.value, largest.op};
  for (const Root& root : roots) {
    const auto checksum = checksum_of_root(trace, root);
    if (!checksum) return std::nullopt;
    batch.checksum += mix_hash(*checksum, trace.element_count(*root.value));
  }
  return batch;
}

std::vector<Batch> loaded_tensors(const LossGraph& graph) {
  std::vector<Batch> loaded;
  for (const Root& root : roots_of(graph)) {
    const auto checksum = root.source == BatchSource::kLoader ? checksum_of_root(graph.trace(), root) : std::nullopt;
    if (checksum) loaded.push_back({*checksum, root.source, root.value, root.op});
  }
  return loaded;
}

OpPlace locate_batch(const LossGraph& graph, const Batch& batch) {
  const Training& training = graph.training();
  const bool is_from_outside = batch.op == nullptr;
  if (batch.source == BatchSource::kLoader || is_from_outside) {
    // The op itself lies within the dataset, or in another process.
    const auto fetches = training.events(LoopEventKind::kBatch);
    const auto next = is_from_outside ? std::ranges::upper_bound(fetches, graph.pass().event)
                                      : std::ranges::lower_bound(fetches, batch.op->id, {}, &LoopEvent::after_op);
    if (is_from_outside ? next != fetches.begin() : next != fetches.end())
      return training.locate(**(is_from_outside ? std::prev(next) : next));
  }
  const auto readers = graph.readers_of(*batch.value);
  OpPlace place = !is_from_outside  ? locate(graph.trace(), *batch.op)
                  : readers.empty() ? training.locate(*graph.pass().event)
                                    : locate(graph.trace(), *readers.front());
  place.phase = Phase::kInput;
  return place;
}

}  // namespace opscope::laws
