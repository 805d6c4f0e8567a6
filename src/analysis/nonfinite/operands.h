// Walks the data flow backwards through finite tensors.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "analysis/nonfinite/birth_evidence.h"

namespace opscope {

// A floating tensor as an op read it.
struct Operand {
  const Value* value = nullptr;
  const Value* base = nullptr;  // the write that it is a view of, or else itself
  const Op* maker = nullptr;    // null unless one recorded op computed it
  std::uint32_t item = 0;       // among the maker's lists
  DType dtype = DType::kOther;
  Digest digest;

  double size() const { return std::max(-digest.min, digest.max); }
  double share_of_zeros() const { return static_cast<double>(digest.zero) / static_cast<double>(digest.count); }
};

// Those that have statistics and elements.
std::vector<Operand> operands_of(const Lineage& lineage, const Op& op, std::uint32_t item);
std::vector<Operand> operands_behind(const Lineage& lineage, const Operand& result);

// One number throughout, computed from no tensor.
bool is_constant(const Lineage& lineage, const Operand& operand);

// What its maker was given beside its tensors: a term, a factor or bounds.
std::vector<double> numbers_behind(const Lineage& lineage, const Operand& result);

// The input in which the failed function has its singularity.
std::optional<Operand> singular_operand(const BirthEvidence& evidence);

// The operand and then the tensors that its zeros or negative numbers came from, as long as there is one such.
std::vector<Operand> trail_of_zeros(const Lineage& lineage, const Operand& operand);

// The distance from 1 to the next number.
double spacing_of(DType dtype);

}  // namespace opscope
