#include <fmt/format.h>

#include <algorithm>

#include "analysis/flow/cuts.h"
#include "base/strings.h"

namespace opscope {
namespace {

// The tensors that the node may have saved. Torch's message gives the shape: "[torch.FloatTensor [4, 8]], which is".
std::vector<const Value*> find_saved(const Trace& trace, const std::vector<const Op*>& ops, std::string_view message) {
  std::vector<const Value*> all;
  for (const Op* op : ops) {
    for (const auto ports : {op->outputs, op->inputs}) {
      for (const Port& port : ports) {
        if (const Value* value = trace.find_value(port.value)) all.push_back(value);
      }
    }
  }
  std::vector<const Value*> matching = all;
  std::erase_if(matching, [&](const Value* value) {
    return !contains(message, fmt::format(" [{}]]", fmt::join(trace.layout(*value).shape, ", ")));
  });
  return matching.empty() ? all : matching;
}

// Autograd counts the writes to a tensor and to all its views together, so any write to the storage will do.
void find_write(const Trace& trace, const Node& node, const BackwardFailure& failure, BackwardError& error) {
  const auto forward_ops = forward_ops_of(trace, node);
  if (forward_ops.empty()) return;
  const auto saved = find_saved(trace, forward_ops, failure.message);
  for (const Op* op = forward_ops.back() + 1; op != trace.ops.data() + trace.ops.size(); ++op) {
    if (op->id > failure.after_op) return;
    // Batch norm updates its statistics, and collectives their tensors, without autograd counting it.
    if (trace.meaning(*op).role == OpRole::kBatchNorm || trace.kind(*op) == OpKind::kCollective) continue;
    for (const Port& port : op->inputs) {
      const Value* const written = writes(port.access) ? trace.find_value(port.value) : nullptr;
      if (written == nullptr || written->storage == 0) continue;
      const auto victim = std::ranges::find(saved, written->storage, &Value::storage);
      if (victim == saved.end()) continue;
      error.writer = locate(trace, *op);
      error.tensor = summarize(trace, **victim);
      return;
    }
  }
}

// The loss has no graph at all, so some line has cut off every parameter.
void find_last_cut(const Trace& trace, std::uint64_t step, OpPlace& place, BackwardError& error) {
  error.cause = FlowCause::kLossWithoutGraph;
  const Cuts cuts(trace, step);
  Cut best;
  for (const auto& [storage, labels] : trace.labels) {
    for (const Label& label : labels) {
      const Cut cut = cuts.of(label);
      if (cut.op != nullptr && (best.op == nullptr || std::pair(cut.kind, best.op) < std::pair(best.kind, cut.op)))
        best = cut;
    }
  }
  if (best.op == nullptr) return;
  place = cuts.locate(best);
  // Frozen parameters look the same as gradients that are turned off.
  if (best.kind != CutKind::kNoGrad) error.cause = cuts.explain(best);
}

}  // namespace

Finding explain_failure(const Trace& trace, const BackwardFailure& failure) {
  OpPlace place{.rank = trace.rank, .step = failure.step, .phase = Phase::kBackward};
  BackwardError error{.message = std::string(failure.message), .node = failure.node};
  if (const Node* node = trace.find_node(failure.node)) {
    place = locate(trace, *node);
    if (contains(failure.message, "modified by an inplace operation")) {
      find_write(trace, *node, failure, error);
      const bool is_update = error.writer && error.writer->phase == Phase::kOptimizer;
      error.cause = is_update ? FlowCause::kModifiedByOptimizer : FlowCause::kModifiedInPlace;
    } else if (contains(failure.message, "backward through the graph a second time")) {
      error.cause = FlowCause::kGraphFreed;
    }
  } else {
    error.cause = FlowCause::kUnknownBetweenNodes;
    if (contains(failure.message, "does not require grad")) find_last_cut(trace, failure.step, place, error);
  }
  return {{std::move(place)}, std::move(error)};
}

}  // namespace opscope
