#include "analysis/compare/measure/arguments.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

constexpr std::string_view kIrrelevantSlots[] = {"dtype",       "device",       "layout",        "memory_format",
                                                 "pin_memory",  "non_blocking", "half_to_float", "input_dtype",
                                                 "output_mask", "size"};

// An integer in these is a quantity, not a dimension or a code.
constexpr std::string_view kNumberSlots[] = {"other", "alpha", "exponent", "correction", "min", "max"};

std::vector<const Scalar*> scalars_in(const Trace& trace, const OpInstance& instance, std::string_view slot) {
  std::vector<const Scalar*> found;
  for_each_of(instance, instance.op->scalars, [&](const Scalar& scalar) {
    if (trace.slot_name(*instance.op, scalar.slot) == slot) found.push_back(&scalar);
  });
  return found;
}

// A mask value, or one of torch.finfo's.
bool depends_on_precision(double number) {
  const double size = std::abs(number);
  constexpr double kConstants[] = {0x1p-7, 0x1p-10, 0x1p-14, 0x1p-23, 0x1p-52, 0x1p-126};
  return number <= kMaskValue || size >= 65504 || std::ranges::count(kConstants, size) != 0;
}

// -1 is the last.
bool are_same_axes(const Trace& trace, const Op& op, std::span<const Scalar* const> a,
                   std::span<const Scalar* const> b) {
  const Value* const input = op.inputs.empty() ? nullptr : trace.find_value(op.inputs.front().value);
  const Value* const output = op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
  if (input == nullptr || output == nullptr) return false;
  const std::int64_t axes = std::max(std::ssize(trace.layout(*input).shape), std::ssize(trace.layout(*output).shape));
  const auto axis = [&](const Scalar* scalar) { return scalar->bits < 0 ? scalar->bits + axes : scalar->bits; };
  return std::ranges::equal(a, b, {}, axis, axis);
}

bool have_same_numbers(const Op& a, const Op& b) {
  return std::ranges::equal(a.scalars, b.scalars, [](const Scalar& x, const Scalar& y) {
    return x.bits == y.bits && x.slot == y.slot && x.kind == y.kind && x.kind != ScalarKind::kText;
  });
}

}  // namespace

std::vector<ArgumentDifference> differing_arguments(const RunIndex& reference, const OpInstance& reference_instance,
                                                    const RunIndex& candidate, const OpInstance& candidate_instance,
                                                    double loss_scale, double tolerance) {
  std::vector<ArgumentDifference> differences;
  // A list of numbers may be as long as that of the parameters.
  const bool is_short = candidate_instance.item == 0 || candidate_instance.op->scalars.size() <= 1;
  if (is_short && candidate_instance.item == reference_instance.item &&
      have_same_numbers(*reference_instance.op, *candidate_instance.op))
    return differences;
  const Trace& trace_a = reference.trace();
  const Trace& trace_b = candidate.trace();
  const auto is_equal = [&](const Scalar* a, const Scalar* b) {
    if (a->kind == ScalarKind::kText || b->kind == ScalarKind::kText) {
      return a->kind == b->kind &&
             trace_a.text(static_cast<TextId>(a->bits)) == trace_b.text(static_cast<TextId>(b->bits));
    }
    const double x = a->number();
    const double y = b->number();
    const auto is_near = [&](double factor) { return std::abs(x * factor - y) <= kSameNumber * std::abs(y); };
    return a->bits == b->bits || is_near(1) || is_near(loss_scale) || is_near(1 / loss_scale);
  };
  for (const TextId name : trace_b.op_types[candidate_instance.op->type].slots) {
    const std::string_view slot = trace_b.text(name);
    const auto reference_slots = trace_a.op_types[reference_instance.op->type].slots;
    if (std::ranges::count(kIrrelevantSlots, slot) != 0 ||
        std::ranges::none_of(reference_slots, [&](TextId other) { return trace_a.text(other) == slot; })) {
      continue;
    }
    const auto a = scalars_in(trace_a, reference_instance, slot);
    const auto b = scalars_in(trace_b, candidate_instance, slot);
    if (std::ranges::equal(a, b, is_equal) || (slot == "dim" && are_same_axes(trace_b, *candidate_instance.op, a, b)))
      continue;
    ArgumentDifference& difference = differences.emplace_back(ArgumentDifference{slot});
    if (a.size() != 1 || b.size() != 1) continue;
    const double x = a[0]->number();
    const double y = b[0]->number();
    const bool is_real = a[0]->kind == ScalarKind::kReal || b[0]->kind == ScalarKind::kReal ||
                         std::ranges::count(kNumberSlots, slot) != 0;
    difference.is_setting =
        b[0]->kind == ScalarKind::kText || (is_real && !(depends_on_precision(x) && depends_on_precision(y)) &&
                                            std::abs(x - y) > tolerance * std::max(std::abs(x), std::abs(y)));
  }
  return differences;
}

double factor_of(const RunIndex& run, const OpInstance& instance, std::vector<const Value*>& inputs) {
  const Trace& trace = run.trace();
  const OpRole role = run.meaning(*instance.op).role;
  run.inputs(instance, inputs);
  if (run.meaning(*instance.op).keeps_values()) return 1;
  if ((role != OpRole::kMultiply && role != OpRole::kDivide) || inputs.empty()) return 0;
  if (role == OpRole::kMultiply && inputs.size() == 2 && !inputs[0]->requires_grad &&
      trace.element_count(*inputs[0]) == 1 && (inputs[1]->requires_grad || trace.element_count(*inputs[1]) > 1))
    std::swap(inputs[0], inputs[1]);
  double factor = 0;
  if (inputs.size() == 1 && !instance.op->scalars.empty()) factor = instance.op->scalars.front().number();
  if (inputs.size() == 2 && !inputs[1]->requires_grad && trace.element_count(*inputs[1]) == 1) {
    factor = trace.digest(*inputs[1]).value_or(Digest{}).mean;
  }
  return role == OpRole::kDivide && factor != 0 ? 1 / factor : factor;
}

}  // namespace opscope
