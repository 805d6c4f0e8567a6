#include "analysis/nonfinite/birth_evidence.h"

namespace opscope {
namespace {

DomainFault power_fault(const BirthEvidence& evidence) {
  if (evidence.scalar("self")) return DomainFault::kNone;
  const Digest& base = evidence.inputs.front();
  if (evidence.birth.nonfinite_kind == NonFiniteKind::kNan && base.min < 0) return DomainFault::kOutOfDomain;
  return base.zero != 0 && evidence.scalar("exponent").value_or(evidence.inputs.back().min) < 0
             ? DomainFault::kZeroDivisor
             : DomainFault::kNone;
}

}  // namespace

BirthEvidence::BirthEvidence(const Lineage& traced, const Birth& born)
    : lineage(traced),
      trace(lineage.trace()),
      birth(born),
      op(*born.op),
      meaning(trace.meaning(op)),
      dtype(trace.layout(*born.value).dtype),
      output(trace.digest(*born.value).value_or(Digest{})) {
  for (const Value* input : lineage.inputs_of(op, born.item)) {
    if (const auto digest = trace.digest(*input)) inputs.push_back(*digest);
  }
  if (const Node* found = trace.find_node(op.node)) {
    node = trace.text(found->name);
    forward = trace.find_op(found->forward_op);
    is_derivative_formula = found->forward_stack == op.stack;
  }
}

std::optional<double> BirthEvidence::scalar(std::string_view slot) const {
  for (const Scalar& candidate : op.scalars) {
    const bool is_mine = candidate.item == 0 || birth.item == 0 || candidate.item == birth.item;
    if (is_mine && candidate.kind != ScalarKind::kText && trace.slot_name(op, candidate.slot) == slot) {
      return candidate.number();
    }
  }
  return std::nullopt;
}

double BirthEvidence::largest_input() const {
  double largest = 0;
  for (const Digest& input : inputs) largest = std::max({largest, -input.min, input.max});
  return largest;
}

std::optional<double> BirthEvidence::divisor_number() const {
  if (meaning.singularity != Singularity::kDivision || meaning.role == OpRole::kAddQuotient) return std::nullopt;
  auto number = scalar("other");
  if (!number) number = scalar("scalar");
  return number ? number : scalar("scalars");
}

DomainFault BirthEvidence::fault() const {
  using enum DomainFault;
  if (inputs.empty()) return kNone;
  const bool is_nan = birth.nonfinite_kind == NonFiniteKind::kNan;
  switch (meaning.singularity) {
    case Singularity::kDivision: {
      const auto number = divisor_number();
      return (number ? *number == 0 : inputs.back().zero != 0) ? kZeroDivisor : kNone;
    }
    case Singularity::kLogarithm:
    case Singularity::kLogOnePlus: return is_nan ? kOutOfDomain : kLogOfZero;
    case Singularity::kInverseRoot: return is_nan ? kOutOfDomain : kZeroDivisor;
    case Singularity::kRoot:
    case Singularity::kUnitInterval: return kOutOfDomain;
    case Singularity::kPower: return power_fault(*this);
    default: return kNone;
  }
}

}  // namespace opscope
