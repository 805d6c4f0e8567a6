#include "analysis/laws/token_shift.h"

#include <algorithm>

namespace opscope::laws {
namespace {

constexpr std::int64_t kFarthest = std::int64_t{1} << 40;

// The first element of the tensor that a walk began at is `offset` places after the first of `value`.
struct Station {
  const Value* value = nullptr;
  std::int64_t offset = 0;
  std::vector<const Op*> shifts;
  bool is_masked = false;
};

std::int64_t first_number(const Trace& trace, const Op& op, std::string_view slot) {
  return number_in(trace, op, slot).value_or(0);
}

// In elements. Tokens lie next to each other, so a jump to another row shows as a large distance.
std::int64_t start_within(const Trace& trace, const Value& view, const Value& base) {
  const auto bytes = static_cast<std::int64_t>(std::max<std::size_t>(traits(trace.layout(view).dtype).bytes, 1));
  return std::clamp(static_cast<std::int64_t>(view.first_byte - base.first_byte) / bytes, -kFarthest, kFarthest);
}

const Value* largest_whole_numbers(const Trace& trace, const Op& op, std::size_t first) {
  const Value* found = nullptr;
  for (const Port& port : op.inputs.subspan(std::min(first, op.inputs.size()))) {
    const Value* const value = reads(port.access) ? trace.find_value(port.value) : nullptr;
    const Op* const maker = value == nullptr ? nullptr : trace.find_op(value->op);
    if (value == nullptr || trace.layout(*value).dtype == DType::kBool) continue;
    if (maker != nullptr && trace.meaning(*maker).has(kWritesConstant) && !trace.meaning(*maker).has(kMoves)) continue;
    if (found == nullptr || trace.element_count(*value) > trace.element_count(*found)) found = value;
  }
  return found;
}

// cat([bos, tokens]) moves the tokens along, and cat([tokens, padding]) does not.
const Value* main_piece(const Trace& trace, const Op& op, const Value& output, std::int64_t& shift) {
  const Value* const main = largest_whole_numbers(trace, op, 0);
  const auto rank = std::ssize(trace.layout(output).shape);
  const std::int64_t axis = first_number(trace, op, "dim");
  if (main == nullptr || std::ssize(trace.layout(*main).shape) != rank || (axis != -1 && axis != rank - 1)) return main;
  for (const Port& port : op.inputs) {
    const Value* const piece = trace.find_value(port.value);
    if (piece == main || piece == nullptr || trace.layout(*piece).shape.empty()) break;
    shift -= std::clamp<std::int64_t>(trace.layout(*piece).shape.back(), 0, kFarthest);
  }
  return main;
}

// Of memory that several ops have written: the write that put tokens there.
const Value* main_write(const Trace& trace, const Value& value, Station& station) {
  const Value* main = nullptr;
  for (const ValueId id : value.sources) {
    const Value* const source = trace.find_value(id);
    const Op* const op = source == nullptr ? nullptr : trace.find_op(source->op);
    const bool fills = op != nullptr && trace.meaning(*op).has(kWritesConstant) && !trace.meaning(*op).has(kMoves);
    const bool is_minor = source != nullptr && trace.element_count(*source) * 2 < trace.element_count(value);
    if (source != nullptr && !fills && (!is_minor || value.sources.size() == 1) && main == nullptr) main = source;
    station.is_masked |= main == nullptr;
  }
  return main;
}

// Returns whether the walk can go on.
bool step_back(const Trace& trace, Station& station) {
  const Value& value = *station.value;
  const Op* const op = trace.find_op(value.op);
  const Value* input = nullptr;
  std::int64_t shift = 0;
  if (op == nullptr || trace.kind(*op) == OpKind::kView) {
    input = op == nullptr ? main_write(trace, value, station) : first_input(trace, *op);
    if (input != nullptr) shift = start_within(trace, value, *input);
  } else {
    const OpMeaning& meaning = trace.meaning(*op);
    if (meaning.role == OpRole::kJoin) {
      input = main_piece(trace, *op, value, shift);
    } else if (meaning.role == OpRole::kPad || meaning.role == OpRole::kRoll) {
      input = first_input(trace, *op);
      shift = -first_number(trace, *op, meaning.role == OpRole::kPad ? "pad" : "shifts");
    } else if (meaning.keeps_values() || meaning.role == OpRole::kCopy || meaning.has(kSelects)) {
      input = largest_whole_numbers(trace, *op, meaning.role == OpRole::kCopy ? 1 : 0);
      station.is_masked |= meaning.has(kSelects);
    }
  }
  if (input == nullptr || input->id >= value.id) return false;
  station.value = input;
  station.offset += shift;
  if (shift > 0 && op != nullptr) station.shifts.insert(station.shifts.begin(), op);
  return true;
}

std::vector<Station> walk_back(const Trace& trace, const Value* value) {
  constexpr std::size_t kMostStations = 64;
  std::vector<Station> stations;
  Station station{value};
  do {
    stations.push_back(station);
  } while (stations.size() < kMostStations && step_back(trace, station));
  return stations;
}

// Labels are often a second tensor with the same tokens.
bool is_same_text(const Trace& trace, const Value& a, const Value& b) {
  if (&a == &b) return true;
  const auto digest = trace.digest(a);
  return digest && digest->min != digest->max && trace.element_count(a) == trace.element_count(b) &&
         is_unchanged(trace, &a, &b);
}

// logits[:, 1:] predicts from one token later.
std::int64_t first_position_of_logits(const LossGraph& graph, const Op& loss) {
  const Trace& trace = graph.trace();
  std::int64_t position = 0;
  for (const Value* value = first_input(trace, loss); value != nullptr;) {
    const Op* const op = graph.maker_of(*value);
    if (op == nullptr) break;
    const Value* const input = first_input(trace, *op);
    const OpMeaning& meaning = trace.meaning(*op);
    if (trace.kind(*op) == OpKind::kView && input != nullptr) {
      const auto strides = trace.layout(*input).strides;
      const std::int64_t row = strides.size() < 2 ? 0 : strides[strides.size() - 2];
      if (row > 0) position += start_within(trace, *value, *input) / row;
    } else if (!meaning.keeps_values() && meaning.role != OpRole::kLogSoftmax && !meaning.has(kAppliesWeight)) {
      break;
    }
    value = meaning.bias_input == 0 && op->inputs.size() > 1 ? trace.find_value(op->inputs[1].value) : input;
  }
  return position;
}

std::optional<TokenShift> meet(const Trace& trace, std::span<const Station> labels, std::span<const Station> tokens) {
  for (const Station& label : labels) {
    const auto token = std::ranges::find_if(
        tokens, [&](const Station& station) { return is_same_text(trace, *station.value, *label.value); });
    if (token != tokens.end()) {
      return TokenShift{.distance = label.offset - token->offset,
                        .shifts = label.shifts,
                        .hides_labels = label.is_masked,
                        .hides_tokens = token->is_masked};
    }
  }
  return std::nullopt;
}

// With the walks back from their whole numbers. A recurrent model has one for each token, and they are all alike.
std::vector<std::pair<const Op*, std::vector<Station>>> first_of_role(const LossGraph& graph, OpRole role) {
  constexpr std::size_t kMostOps = 16;
  const Trace& trace = graph.trace();
  std::vector<std::pair<const Op*, std::vector<Station>>> found;
  for (const Op* op : graph.ops()) {
    if (trace.meaning(*op).role != role || op->inputs.size() < 2 || found.size() == kMostOps) continue;
    if (const Value* numbers = trace.find_value(op->inputs[1].value)) found.emplace_back(op, walk_back(trace, numbers));
  }
  return found;
}

}  // namespace

std::vector<TokenShift> token_shifts(const LossGraph& graph) {
  const Trace& trace = graph.trace();
  const auto lookups = first_of_role(graph, OpRole::kLookup);
  std::vector<TokenShift> found;
  for (const auto& [loss, labels] : first_of_role(graph, OpRole::kNllLoss)) {
    for (const auto& [lookup, tokens] : lookups) {
      const auto shape = trace.layout(*tokens.front().value).shape;
      const std::uint64_t count = trace.element_count(*tokens.front().value);
      const std::uint64_t label_count = trace.element_count(*labels.front().value);
      if (lookup > loss || shape.empty() || label_count * 2 <= count || label_count > count) continue;
      auto shift = meet(trace, labels, tokens);
      if (!shift) continue;
      shift->loss = loss;
      shift->lookup = lookup;
      // Unless nn.Transformer is told otherwise, time is the first axis, and the next token is a row further on.
      const bool is_time_first =
          shape.size() == 2 && shape[0] != shape[1] && shape[1] > 2 && shift->distance == shape[1];
      shift->length = is_time_first ? shape[0] : shape.back();
      shift->distance = is_time_first ? 1 : shift->distance - first_position_of_logits(graph, *loss);
      if (shift->length >= 4) found.push_back(*std::move(shift));
    }
  }
  return found;
}

}  // namespace opscope::laws
