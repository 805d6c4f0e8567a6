// A loss compares each prediction with its own target: (N, 1) against (N,) compares it with all of them.
#include <algorithm>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// The tensor before broadcast_tensors or expand repeated it.
const Value* unexpanded(const LossGraph& graph, const Value* value) {
  const Op* const op = graph.maker_of(*value);
  if (op == nullptr || graph.trace().kind(*op) != OpKind::kView) return value;
  const auto repeats = [&](const Port& port) {
    const Value* const input = graph.trace().find_value(port.value);
    return input != nullptr && input->storage == value->storage &&
           graph.trace().element_count(*input) < graph.trace().element_count(*value);
  };
  const auto found = std::ranges::find_if(op->inputs, repeats);
  return found == op->inputs.end() ? value : graph.trace().find_value(found->value);
}

struct Crossing {
  const Value* column = nullptr;  // with a last axis of 1
  const Value* row = nullptr;
};

// Two operands with the same elements, of which one has a last axis of 1 that the other lacks.
std::optional<Crossing> crossing_in(const LossGraph& graph, const Op& op) {
  const Trace& trace = graph.trace();
  const OpMeaning& meaning = trace.meaning(op);
  if (op.inputs.size() < 2 || trace.kind(op) != OpKind::kCompute || meaning.has(kMoves) || meaning.has(kAppliesWeight))
    return std::nullopt;
  const Value* column = trace.find_value(op.inputs[0].value);
  const Value* row = trace.find_value(op.inputs[1].value);
  if (column == nullptr || row == nullptr) return std::nullopt;
  const bool is_expanded = trace.layout(*column).shape.size() == trace.layout(*row).shape.size();
  if (!is_expanded && !meaning.has(kElementwise)) return std::nullopt;
  column = unexpanded(graph, column);
  row = unexpanded(graph, row);
  if (trace.layout(*column).shape.size() < trace.layout(*row).shape.size()) std::swap(column, row);
  const auto tall = trace.layout(*column).shape;
  const auto wide = trace.layout(*row).shape;
  const bool crosses = tall.size() == wide.size() + 1 && tall.back() == 1 && trace.element_count(*row) > 1 &&
                       std::ranges::equal(tall.first(wide.size()), wide);
  return crosses && trace.label(*column) == nullptr && trace.label(*row) == nullptr
             ? std::optional(Crossing{column, row})
             : std::nullopt;
}

bool has_new_axis(const LossGraph& graph, const Value& column) {
  const Op* const op = graph.maker_of(column);
  return op != nullptr && graph.trace().meaning(*op).role == OpRole::kNewAxis;
}

// All pairs of one tensor's elements, or of two predictions, are meant.
bool is_pairwise(const LossGraph& graph, const Crossing& crossing) {
  const Value* const column = graph.through_copies(crossing.column);
  const Value* const row = graph.through_copies(crossing.row);
  return column->storage == row->storage
             ? crossing.column->first_byte == crossing.row->first_byte || has_new_axis(graph, *crossing.column)
             : has_new_axis(graph, *crossing.column) && crossing.column->requires_grad && crossing.row->requires_grad;
}

// Whether the program only averages all the pairs. A mask of pairs, a softmax or a product shows that it knows of them.
bool is_only_averaged(const LossGraph& graph, const Op& first, std::uint64_t pairs,
                      const std::set<const Op*>& crossed) {
  const Trace& trace = graph.trace();
  std::set<ValueId> square;
  bool is_averaged = false;
  for (const Op* op : graph.ops()) {
    const auto inputs = graph.inputs_of(*op);
    const auto is_square = [&](const Value* input) { return square.contains(input->id); };
    if (!crossed.contains(op) && std::ranges::none_of(inputs, is_square)) continue;
    const Value* const output = first_output(trace, *op);
    const OpMeaning& meaning = trace.meaning(*op);
    if (output == nullptr || op < &first) continue;
    const bool meets_other_pairs = std::ranges::any_of(inputs, [&](const Value* input) {
      return !is_square(input) && trace.element_count(*unexpanded(graph, input)) >= pairs;
    });
    if (meets_other_pairs || meaning.has(kHasSoftmax) || meaning.has(kAppliesWeight)) return false;
    if (trace.element_count(*output) >= pairs) {
      for (const Port& port : op->outputs) square.insert(port.value);
    } else if (meaning.has(kCancels)) {
      is_averaged = true;
    } else {
      return false;
    }
  }
  return is_averaged;
}

}  // namespace

void check_broadcasting(const LossGraph& graph, Verdicts& verdicts) {
  const Trace& trace = graph.trace();
  std::vector<std::pair<const Op*, Crossing>> found;
  for (const Op* op : graph.ops()) {
    const auto crossing = crossing_in(graph, *op);
    if (crossing && !is_pairwise(graph, *crossing)) found.emplace_back(op, *crossing);
  }
  for (const auto& [op, crossing] : found) {
    const std::uint64_t count = trace.element_count(*crossing.row);
    const auto pairs = count * static_cast<std::uint64_t>(trace.layout(*crossing.row).shape.front());
    std::set<const Op*> crossed;
    for (const auto& [other, own] : found) {
      if (trace.element_count(*own.row) == count) crossed.insert(other);
    }
    if (op != *crossed.begin() || !is_only_averaged(graph, *op, pairs, crossed)) continue;
    BrokenLaw evidence{Breach::kBroadcast, count, pairs};
    evidence.tensors = {summarize(trace, *crossing.column), summarize(trace, *crossing.row)};
    // Whoever adds the axis on the same line may want all pairs.
    const bool is_asked_for = has_new_axis(graph, *crossing.column) &&
                              line_of(trace, *graph.maker_of(*crossing.column)) == line_of(trace, *op);
    verdicts.add(finding_if(!is_asked_for), locate(trace, *op), std::move(evidence));
  }
}

}  // namespace opscope::laws
