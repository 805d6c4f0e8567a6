// The derivative of a decomposition divides by the gaps between its values, and that of an SVD also by the values.
#include <string>

#include "analysis/nonfinite/deeper_causes.h"

namespace opscope {

std::optional<NonFiniteCause> find_degenerate_spectrum(const BirthEvidence& evidence) {
  const Trace& trace = evidence.trace;
  const Op* const forward = evidence.forward;
  if (forward == nullptr || trace.meaning(*forward).role != OpRole::kSpectrum ||
      evidence.fault() != DomainFault::kZeroDivisor)
    return std::nullopt;

  // Singular values stand between two matrices of vectors, and eigenvalues before one.
  const bool is_svd = forward->outputs.size() == 3;
  const Value* const values =
      forward->outputs.empty() ? nullptr : trace.find_value(forward->outputs[is_svd ? 1 : 0].value);
  const auto spectrum = values != nullptr ? trace.digest(*values) : std::nullopt;
  if (!spectrum) return std::nullopt;
  const Digest& divisor = evidence.inputs.back();
  NonFiniteCause cause{.subject = std::string(trace.meaning(*forward).name),
                       .dtype = trace.layout(*values).dtype,
                       .range = {spectrum->min, spectrum->max},
                       .total = spectrum->count};
  if (is_svd && divisor.count == spectrum->count) {
    cause.kind = NonFiniteCause::kZeroSingularValue;
    cause.count = spectrum->zero;
    return cause;
  }
  cause.kind = is_svd ? NonFiniteCause::kRepeatedSingularValues : NonFiniteCause::kRepeatedEigenvalues;
  // The matrix of gaps has each pair twice. A digest counts the parts of complex numbers apart.
  if (!is_complex(cause.dtype)) cause.count = divisor.zero / 2;
  return cause;
}

}  // namespace opscope
