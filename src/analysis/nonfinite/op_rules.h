// What the diagnosis knows about particular operators. It works for an unknown one too, only less sharply.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope {

// Where an op's result is not finite though its arguments are.
enum class Singularity : std::uint8_t {
  kNone,
  kDivision,      // its last tensor or number is 0
  kLogarithm,     // 0 and below
  kLogOnePlus,    // -1 and below
  kRoot,          // below 0
  kInverseRoot,   // 0 and below
  kPower,         // 0 to a negative power, or a negative number to a fraction
  kUnitInterval,  // outside -1 to 1
};

struct OpRules {
  std::string_view name;        // without namespace, overload, "_foreach_" and the in-place underscore
  bool is_built_in = true;      // the name of a library's op says nothing of what it does
  bool pairs_items = false;     // position i of its output lists depends only on position i of its input lists
  bool is_elementwise = false;  // so it cannot spread a non-finite element
  bool keeps_inf_sign = false;  // an Inf that it passes on has the sign that it came with
  bool selects = false;         // each output element is a copy of one input's
  bool writes_constant = false;
  bool is_linear = false;  // in each tensor while the others are fixed, or for a division in the first
  bool is_exponential = false;
  bool is_softmax = false;
  bool reads_number = false;  // hands an element to the program, as item() does
  bool is_compiled = false;   // a whole region, whose results include masks that it saves for backward
  Singularity singularity = Singularity::kNone;
};

OpRules rules_for(std::string_view qualified_name);

}  // namespace opscope
