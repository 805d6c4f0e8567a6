#include "analysis/flow/cuts.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace opscope {
namespace {

bool is_explicit(CutKind kind) { return kind == CutKind::kDetach || kind == CutKind::kItem; }

// Round numbers turn up by chance.
bool is_distinctive(double number) { return std::isfinite(number) && number * 1024 != std::round(number * 1024); }

bool has_negative_number(const Op& op) {
  return std::ranges::any_of(op.scalars, [](const Scalar& scalar) { return scalar.number() < 0; });
}

// Whether its terms have one sign, as branches of a model do, where a target is subtracted. `a - -b` adds up too.
bool adds_up(const Trace& trace, const Op& op) {
  const OpMeaning& meaning = trace.meaning(op);
  bool is_difference = (meaning.role != OpRole::kAdd) != has_negative_number(op);
  for (const Port& port : op.inputs) {
    const Value* const term = trace.find_value(port.value);
    const Op* const maker = term != nullptr ? trace.find_op(term->op) : nullptr;
    if (maker == nullptr) continue;
    const OpRole role = trace.meaning(*maker).role;
    const bool is_product = role == OpRole::kMultiply || role == OpRole::kDivide;
    is_difference ^= role == OpRole::kNegate || (is_product && has_negative_number(*maker));
  }
  return meaning.is_sum() && !is_difference;
}

bool is_better(const Cut& a, const Cut& b) {
  return std::pair(a.kind != CutKind::kNone && a.is_target, a.kind) <
         std::pair(b.kind != CutKind::kNone && b.is_target, b.kind);
}

}  // namespace

Cuts::Cuts(const Trace& trace, std::uint64_t step) : trace_(trace), ops_(ops_of_step(trace, step)) {
  for (const Node& node : std::ranges::equal_range(trace.nodes, step, {}, &Node::step)) ran_.insert(node.forward_op);
  for (const Mark& mark : trace.marks) {
    const Value* const loss =
        mark.kind == MarkKind::kLoss && mark.step == step ? trace.find_value(mark.value) : nullptr;
    if (loss != nullptr) reach(*loss, {{CutKind::kNone}});
  }
  for (const Op& op : ops_ | std::views::reverse) {
    if (op.node == 0) visit(op);
  }
}

Cut Cuts::of(const Label& parameter) const {
  const auto found = parameters_.find(&parameter);
  return found == parameters_.end() ? Cut{} : found->second.cut;
}

ModuleMode Cuts::mode_of(const Label& parameter) const {
  const auto found = readers_.find(&parameter);
  return found == readers_.end() ? ModuleMode::kUnknown : trace_.mode_of(*found->second);
}

void Cuts::visit(const Op& op) {
  State after = state_after(op);
  if (after.cut.kind == CutKind::kUnused && is_carried_by_number(op)) after = {{CutKind::kNone}};
  if (after.cut.kind == CutKind::kUnused) return;
  note_carrier(op);
  const auto is_weight = [&](const Port& port) {
    const Value* const input = trace_.find_value(port.value);
    return input != nullptr && has_role(trace_, *input, Role::kParameter);
  };
  after.feeds_layer |= has_run(op) && std::ranges::any_of(op.inputs, is_weight);
  for (const Port& port : op.inputs) {
    const Value* const input = is_used(trace_, op, port) ? trace_.find_value(port.value) : nullptr;
    if (input == nullptr) continue;
    reach(*input, state_before(op, *input, after));
    readers_.try_emplace(trace_.label(*input), &op);
  }
}

Cuts::State Cuts::state_after(const Op& op) const {
  State best;
  for (const Port& port : op.outputs) {
    const auto found = states_.find(port.value);
    if (found == states_.end()) continue;
    if (best.cut.kind == CutKind::kUnused || is_better(found->second.cut, best.cut)) best = found->second;
  }
  return best;
}

Cuts::State Cuts::state_before(const Op& op, const Value& input, State after) const {
  const OpRole role = trace_.meaning(op).role;
  Cut& cut = after.cut;
  if (op.created_node != 0) {
    cut.is_sure = cut.kind != CutKind::kNone;
    if (!has_run(op) || cut.kind != CutKind::kNone) return after;
    const Op* const maker = trace_.find_op(input.op);
    if (maker != nullptr && has_run(*maker)) return after;
    // Here a branch without a graph joins one that has.
    cut.is_target = !after.feeds_layer && trace_.element_count(input) > 1 && !adds_up(trace_, op);
    if (maker != nullptr && maker->created_node != 0 && trace_.label(input) == nullptr) {
      cut = {is_floating(trace_.layout(input).dtype) ? CutKind::kHistoryLost : CutKind::kNotDifferentiable,
             is_floating(trace_.layout(input).dtype) ? &op : maker, cut.is_target, true};
    }
    return after;
  }
  const Value* const output = op.outputs.empty() ? nullptr : trace_.find_value(op.outputs.front().value);
  const bool drops_fractions =
      output != nullptr && is_floating(trace_.layout(input).dtype) && !is_floating(trace_.layout(*output).dtype);
  const CutKind own = role == OpRole::kDetach       ? CutKind::kDetach
                      : role == OpRole::kReadNumber ? CutKind::kItem
                      : drops_fractions             ? CutKind::kNotDifferentiable
                                                    : CutKind::kNoGrad;
  // Gradients are also off within a custom function, which cuts nothing.
  const bool keeps_later =
      own == CutKind::kNoGrad && (cut.is_sure || is_explicit(cut.kind) || cut.kind == CutKind::kNotDifferentiable);
  if (!keeps_later) cut = {own, &op, cut.is_target};
  return after;
}

// The data flow ends where a tensor becomes a Python number or a NumPy array. It goes on where the same number or
// the same bits come back, or else where that same line feeds the loss.
bool Cuts::is_carried_by_number(const Op& op) const {
  const OpRole role = trace_.meaning(op).role;
  const Value* const input = op.inputs.empty() ? nullptr : trace_.find_value(op.inputs.front().value);
  if (input == nullptr || (role != OpRole::kReadNumber && role != OpRole::kDetach)) return false;
  if (op.stack != 0 && (role == OpRole::kDetach ? import_lines_ : lines_).contains(line_of(trace_, op))) return true;
  const auto digest = trace_.digest(*input);
  if (!digest || !is_distinctive(digest->max)) return false;
  return imports_.contains(digest->checksum) || (digest->count == 1 && numbers_.contains(digest->max));
}

void Cuts::note_carrier(const Op& op) {
  bool takes_numbers = trace_.kind(op) == OpKind::kImport;
  for (const Scalar& scalar : op.scalars) {
    if (scalar.kind != ScalarKind::kReal) continue;
    numbers_.insert(scalar.number());
    takes_numbers = true;
  }
  if (takes_numbers) lines_.insert(line_of(trace_, op));
  if (trace_.kind(op) == OpKind::kImport) import_lines_.insert(line_of(trace_, op));
  const Value* const output = op.outputs.empty() ? nullptr : trace_.find_value(op.outputs.front().value);
  const auto digest = output != nullptr && trace_.kind(op) == OpKind::kImport ? trace_.digest(*output) : std::nullopt;
  if (!digest) return;
  imports_.insert(digest->checksum);
  numbers_.insert({digest->min, digest->max});
}

void Cuts::reach(const Value& value, State state) {
  const auto offer = [&](State& known) {
    if (known.cut.kind == CutKind::kUnused || is_better(state.cut, known.cut)) known = state;
  };
  for (const Value* part : written_values(trace_, value)) {
    const Label* const label = trace_.label(*part);
    const Op* const maker = trace_.find_op(part->op);
    // A view of a parameter leads on to that, unless it is the one by which nn.Parameter took over its data.
    const bool is_view = maker != nullptr && maker->step == ops_.front().step && trace_.kind(*maker) == OpKind::kView &&
                         !has_frame_in(*maker, "/nn/parameter.py");
    const bool is_named = label != nullptr && label->role == Role::kParameter && !is_view;
    if (is_named) offer(parameters_[label]);
    if (!is_named || label->name == 0) offer(states_[part->id]);
  }
}

bool Cuts::has_frame_in(const Op& op, std::string_view file) const {
  for (StackId id = op.stack; id != 0; id = trace_.stacks[id].caller) {
    if (trace_.text(trace_.frames[trace_.stacks[id].frame].file).ends_with(file)) return true;
  }
  return false;
}

OpPlace Cuts::locate(const Cut& cut) const {
  OpPlace place = opscope::locate(trace_, *cut.op);
  if (cut.kind != CutKind::kNoGrad) return place;
  std::vector<StackId> levels;  // innermost first
  for (StackId id = cut.op->stack; id != 0; id = trace_.stacks[id].caller) levels.push_back(id);
  const auto frame_at = [&](std::size_t level) -> const Frame& {
    return trace_.frames[trace_.stacks[levels[level]].frame];
  };
  const auto builds_graph = [&](StackId base) {
    return std::ranges::any_of(ops_,
                               [&](const Op& op) { return op.created_node != 0 && stands_on(trace_, op.stack, base); });
  };
  // The block is the outermost that is known. Failing that, it holds the outermost call that built no graph.
  std::size_t level = levels.size();
  while (level > 0 && frame_at(level - 1).no_grad == 0) --level;
  const FrameId block = level > 0 ? frame_at(level - 1).no_grad : 0;
  if (block == 0) level = levels.size();
  while (block == 0 && level > 1 && builds_graph(levels[level - 1])) --level;
  if (level == 0) return place;
  place.stack.erase(place.stack.begin(), place.stack.begin() + static_cast<std::ptrdiff_t>(level - 1));
  if (block != 0) {
    place.stack.front().line = trace_.frames[block].line;
    place.stack.front().source = trace_.text(trace_.frames[block].source);
  }
  return place;
}

FlowCause Cuts::explain(const Cut& cut) const {
  switch (cut.kind) {
    case CutKind::kDetach: return FlowCause::kDetach;
    case CutKind::kItem: return FlowCause::kItem;
    case CutKind::kHistoryLost: return FlowCause::kHistoryLost;
    case CutKind::kNotDifferentiable: return FlowCause::kNotDifferentiable;
    default:
      return has_frame_in(*cut.op, "/torch/utils/checkpoint.py") ? FlowCause::kReentrantCheckpoint : FlowCause::kNoGrad;
  }
}

}  // namespace opscope
