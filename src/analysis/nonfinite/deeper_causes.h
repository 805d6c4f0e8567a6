// Causes that lie before the op that failed, each in a file of its name. They give nothing unless the numbers show it.
#pragma once

#include <optional>

#include "analysis/findings/nonfinite.h"
#include "analysis/nonfinite/birth_evidence.h"
#include "analysis/nonfinite/operands.h"

namespace opscope {

// These take the input of a singular function. The caller fills in that function.
std::optional<NonFiniteCause> find_cancellation(const Lineage& lineage, const Operand& input);
std::optional<NonFiniteCause> find_rounding(const Lineage& lineage, const Operand& input, Singularity singularity);

std::optional<NonFiniteCause> find_degenerate_spectrum(const BirthEvidence& evidence);
std::optional<NonFiniteCause> find_zero_gradient(const BirthEvidence& evidence);

// The op that dropped a function's singular elements afterwards, so that their gradient arrived as 0. May be null.
const Op* find_late_selection(const BirthEvidence& evidence);

// In uninitialized.cpp: memory that held a NaN or Inf, huge numbers, or what a singular function cannot take.
NonFiniteCause explain_uninitialized(const Trace& trace, const Birth& birth);
std::optional<NonFiniteCause> find_uninitialized_size(const BirthEvidence& evidence);
std::optional<NonFiniteCause> find_uninitialized_zeros(const Lineage& lineage, const Operand& input);

}  // namespace opscope
