// A language model's label is the next token, and no attention sees it.
#include <algorithm>

#include "analysis/laws/laws.h"
#include "analysis/laws/token_shift.h"

namespace opscope::laws {
namespace {

// Of one attention over the tokens.
struct Sight {
  const Op* op = nullptr;
  std::uint64_t future = 0;  // the scores of later tokens
  std::uint64_t hidden = 0;

  bool is_causal() const { return hidden >= future; }
};

bool is_square(const Trace& trace, const Value& value, std::int64_t length) {
  const auto shape = trace.layout(value).shape;
  return shape.size() >= 2 && shape.back() == length && shape[shape.size() - 2] == length;
}

std::uint64_t future_of(const Digest& square, std::int64_t length) {
  const auto side = static_cast<std::uint64_t>(length);
  return square.count / side * (side - 1) / 2;
}

std::optional<Sight> sight_of_fused(const Trace& trace, const Op& op, std::int64_t length) {
  const Value* const query = first_input(trace, op);
  const auto causal = number_in(trace, op, "is_causal");
  if (query == nullptr || !causal || std::ranges::count(trace.layout(*query).shape, length) == 0) return std::nullopt;
  const auto side = static_cast<std::uint64_t>(length);
  Sight sight{&op, side * (side - 1) / 2};
  if (*causal != 0) sight.hidden = sight.future;
  for (const Port& port : op.inputs.subspan(std::min<std::size_t>(3, op.inputs.size()))) {
    const Value* const mask = trace.find_value(port.value);
    const auto digest = mask == nullptr ? std::nullopt : trace.digest(*mask);
    if (*causal != 0) break;
    if (!digest) return std::nullopt;
    // A mask of padding alone has one row for all queries.
    if (!is_square(trace, *mask, length)) continue;
    constexpr double kHidingScore = -1e3;
    const bool hides_by_number = digest->min < kHidingScore;
    sight.future = future_of(*digest, length);
    sight.hidden = trace.layout(*mask).dtype == DType::kBool ? digest->zero
                   : hides_by_number                         ? digest->count - digest->zero
                                                             : digest->neg_inf;
  }
  return sight;
}

// A softmax of square scores whose result weighs other tokens.
std::optional<Sight> sight_of_softmax(const Trace& trace, const Op& op, std::int64_t length) {
  const Value* const weights = first_output(trace, op);
  const auto digest = weights == nullptr ? std::nullopt : trace.digest(*weights);
  if (!digest || digest->nonfinite() != 0 || !is_square(trace, *weights, length)) return std::nullopt;
  return Sight{&op, future_of(*digest, length), digest->zero};
}

// Scores come from a product of two activations; a router's and a classifier's come from a weight.
bool is_product_of_tokens(const LossGraph& graph, const Op& softmax, const std::set<ValueId>& from_tokens) {
  const Trace& trace = graph.trace();
  const auto is_from_tokens = [&](const Value* value) { return from_tokens.contains(value->id); };
  for (const Op* op = &softmax; op != nullptr;) {
    const auto inputs = graph.inputs_of(*op);
    if (trace.meaning(*op).role == OpRole::kMatrixProduct || trace.meaning(*op).has(kAppliesWeight))
      return std::ranges::count_if(inputs, is_from_tokens) >= 2;
    const auto next = std::ranges::find_if(
        inputs, [&](const Value* value) { return is_from_tokens(value) && is_floating(trace.layout(*value).dtype); });
    op = next == inputs.end() ? nullptr : graph.maker_of(**next);
  }
  return false;
}

std::vector<Sight> sights_of(const LossGraph& graph, const TokenShift& shift) {
  const Trace& trace = graph.trace();
  const auto shape = trace.layout(*trace.find_value(shift.lookup->inputs[1].value)).shape;
  std::vector<Sight> sights;
  std::set<ValueId> from_tokens;
  const auto is_from_tokens = [&](const Value* value) { return from_tokens.contains(value->id); };
  for (const Op* op : graph.ops()) {
    if (op > shift.loss) break;
    if (op != shift.lookup && std::ranges::none_of(graph.inputs_of(*op), is_from_tokens)) continue;
    for (const Port& port : op->outputs) from_tokens.insert(port.value);
    const OpRole role = trace.meaning(*op).role;
    std::optional<Sight> sight;
    // The keys of cross-attention are another text's.
    if (role == OpRole::kFusedAttention && op->inputs.size() >= 3 && from_tokens.contains(op->inputs[1].value)) {
      const Value* const keys = trace.find_value(op->inputs[1].value);
      const auto axes = keys == nullptr ? std::span<const std::int64_t>() : trace.layout(*keys).shape;
      if (axes.size() >= 2 && axes[axes.size() - 2] == shape.back()) sight = sight_of_fused(trace, *op, shape.back());
    } else if (role == OpRole::kSoftmax && is_product_of_tokens(graph, *op, from_tokens)) {
      sight = sight_of_softmax(trace, *op, shape.back());
    }
    if (sight) sights.push_back(*sight);
  }
  return sights;
}

void check_sight(const LossGraph& graph, const TokenShift& shift, Verdicts& verdicts) {
  for (const Sight& sight : sights_of(graph, shift)) {
    // A prompt without labels may see all of itself.
    if (sight.is_causal() || (shift.hides_labels && sight.hidden != 0)) continue;
    BrokenLaw evidence{.breach = Breach::kSeesLabels,
                       .usual = static_cast<double>(sight.future),
                       .seen = static_cast<double>(sight.hidden),
                       .related = locate(graph.trace(), *shift.loss)};
    verdicts.add(finding_if(sight.hidden == 0 && !shift.hides_tokens), locate(graph.trace(), *sight.op),
                 std::move(evidence));
  }
}

void check_distance(const LossGraph& graph, const TokenShift& shift, Verdicts& verdicts) {
  const Trace& trace = graph.trace();
  BrokenLaw evidence{.seen = static_cast<double>(shift.distance)};
  if (shift.distance == 2 && !shift.shifts.empty()) {
    // The last shifts matter: the first may only have cut the sample out of a long text.
    const std::size_t count = shift.shifts.size();
    const Op& first = *shift.shifts[count < 2 ? 0 : count - 2];
    evidence.breach = Breach::kShiftedTwice;
    evidence.related = locate(trace, *shift.shifts.back());
    const bool is_twice = line_of(trace, first) != line_of(trace, *shift.shifts.back());
    verdicts.add(finding_if(is_twice), locate(trace, first), std::move(evidence));
  } else if (shift.distance == 0 && !shift.hides_tokens) {
    // An autoencoder has its own tokens as labels, and no use for a causal mask.
    const auto sights = sights_of(graph, shift);
    if (sights.empty() || !std::ranges::all_of(sights, &Sight::is_causal)) return;
    evidence.breach = Breach::kNotShifted;
    verdicts.add(Level::kSuspicion, locate(trace, *shift.loss), std::move(evidence));
  }
}

}  // namespace

void check_labels(std::span<const LossGraph> graphs, Verdicts& verdicts) {
  std::vector<std::pair<const LossGraph*, TokenShift>> all;
  for (const LossGraph& graph : graphs) {
    for (TokenShift& shift : token_shifts(graph)) all.emplace_back(&graph, std::move(shift));
  }
  // Beside the next token, a model may predict later ones too.
  const bool predicts_next = std::ranges::any_of(all, [](const auto& one) { return one.second.distance == 1; });
  for (const auto& [graph, shift] : all) {
    if (shift.distance == 1) check_sight(*graph, shift, verdicts);
    if (!predicts_next) check_distance(*graph, shift, verdicts);
  }
}

}  // namespace opscope::laws
