#include "analysis/laws/attention_sight.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>

namespace opscope::laws {
namespace {

bool is_square(const Trace& trace, const Value& value, std::int64_t length) {
  const auto shape = trace.layout(value).shape;
  return shape.size() >= 2 && shape.back() == length && shape[shape.size() - 2] == length;
}

std::uint64_t future_of(const Digest& square, std::int64_t length) {
  const auto side = static_cast<std::uint64_t>(length);
  return square.count / side * (side - 1) / 2;
}

// The element that hides a score, in a mask whose other elements are 0.
std::optional<std::uint32_t> hiding_bits(DType dtype, const Digest& mask) {
  const auto bits = std::bit_cast<std::uint32_t>(mask.neg_inf != 0 ? -INFINITY : static_cast<float>(mask.min));
  switch (dtype) {
    case DType::kBool: return 1;
    case DType::kFloat32: return bits;
    case DType::kBFloat16: return bits >> 16;
    case DType::kFloat16: return mask.neg_inf != 0 ? 0xFC00 : 0xFBFF;
    default: return std::nullopt;
  }
}

// A mask that is the wrong way round hides as many scores as a causal one, and only its checksum tells them apart.
bool hides_the_past(const Trace& trace, const Value& mask, bool true_hides) {
  constexpr double kLargestMask = 1 << 24;
  const Layout& layout = trace.layout(mask);
  const auto checksum = checksum_of(trace, &mask);
  const auto digest = trace.digest(mask);
  const auto bits = digest && checksum ? hiding_bits(layout.dtype, *digest) : std::nullopt;
  double count = 1;
  for (const std::int64_t size : layout.shape) count *= size > 0 ? static_cast<double>(size) : INFINITY;
  if (!bits || count > kLargestMask) return false;
  const auto side = static_cast<std::size_t>(layout.shape.back());
  const std::size_t bytes = traits(layout.dtype).bytes;
  std::vector<std::int64_t> strides(layout.shape.size());
  strides.back() = 1;
  strides[strides.size() - 2] = layout.shape.back();
  return std::ranges::any_of(std::array<std::size_t, 2>{0, 1}, [&](std::size_t diagonal) {
    std::vector<char> square(side * side * bytes);
    for (std::size_t i = 0; i < side * side; ++i) {
      if ((i % side < i / side + diagonal) == true_hides) std::memcpy(&square[i * bytes], &*bits, bytes);
    }
    return compute_digest({square.data(), layout.dtype, layout.shape, strides}).checksum == checksum;
  });
}

std::optional<Sight> sight_of_fused(const Trace& trace, const Op& op, std::int64_t length) {
  const Value* const query = first_input(trace, op);
  const auto causal = number_in(trace, op, "is_causal");
  if (query == nullptr || !causal || std::ranges::count(trace.layout(*query).shape, length) == 0) return std::nullopt;
  const auto side = static_cast<std::uint64_t>(length);
  Sight sight{&op, side * (side - 1) / 2};
  if (*causal != 0) return Sight{&op, sight.future, sight.future};
  for (const Port& port : op.inputs.subspan(std::min<std::size_t>(3, op.inputs.size()))) {
    const Value* const mask = trace.find_value(port.value);
    const auto digest = mask == nullptr ? std::nullopt : trace.digest(*mask);
    if (!digest) return std::nullopt;
    // A mask of padding alone has one row for all queries.
    if (!is_square(trace, *mask, length)) continue;
    constexpr double kHidingScore = -1e3;
    const bool hides_by_number = digest->min < kHidingScore;
    sight.future = future_of(*digest, length);
    sight.hidden = trace.layout(*mask).dtype == DType::kBool ? digest->zero
                   : hides_by_number                         ? digest->count - digest->zero
                                                             : digest->neg_inf;
    if (hides_the_past(trace, *mask, trace.layout(*mask).dtype != DType::kBool)) sight.hidden = 0;
  }
  return sight;
}

bool has_reversed_mask(const LossGraph& graph, const Op& op, std::int64_t length) {
  const Trace& trace = graph.trace();
  const OpRole role = trace.meaning(op).role;
  return std::ranges::any_of(graph.inputs_of(op), [&](const Value* mask) {
    const bool is_mask = role == OpRole::kMaskedFill ? trace.layout(*mask).dtype == DType::kBool : role == OpRole::kAdd;
    return is_mask && !graph.is_learned(*mask) && is_square(trace, *mask, length) && hides_the_past(trace, *mask, true);
  });
}

// Scores come from a product of two activations; a router's and a classifier's come from a weight.
std::optional<Sight> sight_of_softmax(const LossGraph& graph, const Op& softmax, std::int64_t length,
                                      const std::set<ValueId>& from_tokens) {
  const Trace& trace = graph.trace();
  const Value* const weights = first_output(trace, softmax);
  const auto digest = weights == nullptr ? std::nullopt : trace.digest(*weights);
  if (!digest || digest->nonfinite() != 0 || !is_square(trace, *weights, length)) return std::nullopt;
  Sight sight{&softmax, future_of(*digest, length), digest->zero};
  const auto is_from_tokens = [&](const Value* value) {
    return from_tokens.contains(value->id) && is_floating(trace.layout(*value).dtype);
  };
  for (const Op* op = &softmax; op != nullptr;) {
    const auto inputs = graph.inputs_of(*op);
    if (trace.meaning(*op).role == OpRole::kMatrixProduct || trace.meaning(*op).has(kAppliesWeight))
      return std::ranges::count_if(inputs, is_from_tokens) >= 2 ? std::optional(sight) : std::nullopt;
    if (has_reversed_mask(graph, *op, length)) sight.hidden = 0;
    const auto next = std::ranges::find_if(inputs, is_from_tokens);
    op = next == inputs.end() || (*next)->op >= op->id ? nullptr : graph.maker_of(**next);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Sight> sights_of(const LossGraph& graph, const TokenShift& shift) {
  const Trace& trace = graph.trace();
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
      if (axes.size() >= 2 && axes[axes.size() - 2] == shift.length) sight = sight_of_fused(trace, *op, shift.length);
    } else if (role == OpRole::kSoftmax) {
      sight = sight_of_softmax(graph, *op, shift.length, from_tokens);
    }
    if (sight) sights.push_back(*sight);
  }
  return sights;
}

}  // namespace opscope::laws
