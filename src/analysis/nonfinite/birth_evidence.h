#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/nonfinite/lineage.h"

namespace opscope {

enum class DomainFault : std::uint8_t { kNone, kZeroDivisor, kLogOfZero, kOutOfDomain };

// The op behind a birth, with the statistics of what went in.
struct BirthEvidence {
  BirthEvidence(const Lineage& traced, const Birth& born);

  std::optional<double> scalar(std::string_view slot) const;

  template <class Test>
  const Scalar* find_real(const Test& test) const {
    const auto found = std::ranges::find_if(op.scalars, [&](const Scalar& candidate) {
      return candidate.kind == ScalarKind::kReal && test(candidate.number());
    });
    return found == op.scalars.end() ? nullptr : &*found;
  }

  double largest_input() const;
  std::optional<double> divisor_number() const;  // if it divides by no tensor
  DomainFault fault() const;

  // The op whose value or derivative failed; null if that was not recorded.
  const Op* function() const { return is_derivative_formula ? forward : &op; }

  const Lineage& lineage;
  const Trace& trace;
  const Birth& birth;
  const Op& op;
  const OpMeaning& meaning;
  DType dtype;
  Digest output;
  std::vector<Digest> inputs;
  std::string_view node;
  const Op* forward = nullptr;         // that made the node
  bool is_derivative_formula = false;  // torch's own, rather than the user's backward, hook or recomputation
};

}  // namespace opscope
