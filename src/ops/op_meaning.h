// What analyses know about an op. They work for an unknown one too, only less sharply.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope {

// What an op is, where some analysis has to tell it from its like.
enum class OpRole : std::uint8_t {
  kOther,
  kCast,   // to another type or device
  kClone,  // into new memory
  kCopy,   // into the tensor that it is given
  kDetach,
  kReadNumber,  // hands an element to the program, as item() does
  kAdd,
  kSubtract,
  kNegate,
  kMultiply,
  kDivide,
  kAddQuotient,  // its number is a factor, and its last tensor the divisor
  kMatrixProduct,
  kTotal,  // the sum or mean of its input's elements
  kVariance,
  kExponential,
  kPowerOfNumber,
  kLogarithm,
  kSigmoid,
  kSoftmax,
  kLogSoftmax,  // or logsumexp, of which programs make it
  kFusedAttention,
  kBatchNorm,
  kLookup,  // of rows in an embedding table
  kIndex,   // picks elements by a tensor of indices
  kJoin,    // puts tensors side by side
  kPad,
  kRoll,
  kMaskedFill,  // replaces elements where a mask is true
  kNewAxis,
  kClamp,
  kSpectrum,   // singular values or eigenvalues, with their vectors
  kLogitLoss,  // applies a sigmoid itself
  kNllLoss,
  kCtcLoss,
  kOptimizerUpdate,  // a whole update in one kernel
  kLossScaling,      // unscales gradients, or adjusts the scale
  kScale,            // Paddle's product with a number, by which it also scales the loss
  kSend,
  kReceive,
  kCompiled,  // a whole region, whose results include masks that it saves for backward
  kGraphReplay,
  kKernel,  // Triton's or an extension's
};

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

// What torch.autocast("cuda") does with the op, or with the composite that calls it.
enum class AutocastRule : std::uint8_t {
  kPromotes,      // the widest of its inputs decides
  kFollowsFirst,  // its first input decides
  kNarrows,
  kWidens,
};

// Bits of OpMeaning::traits.
enum OpTrait : std::uint32_t {
  // How it treats elements.
  kPairsItems = 1U << 0,    // position i of its output lists depends only on position i of its input lists
  kElementwise = 1U << 1,   // so it cannot spread a non-finite element
  kKeepsInfSign = 1U << 2,  // an Inf that it passes on has the sign that it came with
  kSelects = 1U << 3,       // each output element is a copy of one input's
  kWritesConstant = 1U << 4,
  kLinear = 1U << 5,  // in each tensor while the others are fixed, or for a division in the first
  kCommutative = 1U << 6,
  kHasSoftmax = 1U << 7,
  kMasksScores = 1U << 8,  // a usual way to apply an attention mask
  kLogarithmic = 1U << 9,  // so its -Inf is a result, and no mask
  kNormalizes = 1U << 10,  // within an optimizer, a sign that updates do not grow with the gradient
  kInPlace = 1U << 11,     // by the form of its name

  // Its error class: what it does to a small error in its inputs. With none of these, it passes that on.
  kCancels = 1U << 12,  // a product or reduction, whose result can be far smaller than its terms
  kAmplifies = 1U << 13,
  kDiscontinuous = 1U << 14,
  kScatters = 1U << 15,  // adds many terms in the result's own precision

  kMoves = 1U << 21,           // it copies, picks or places elements, and computes none
  kHasCudnnKernel = 1U << 23,  // which has a switch of its own for TF32
  kAppliesWeight = 1U << 24,   // as a rule, one of its tensors is a table, a matrix or a filter of the model
  kPacksWeight = 1U << 22,     // it has its weight packed in an object
  kReadsPart = 1U << 25,       // of its first tensor, it reads only what its indices pick

  // Collectives.
  kFunctional = 1U << 16,  // returns new tensors, and may take other steps than its in-place twin
  kSameSizeOnAllRanks = 1U << 17,

  // What other tools' dumps do not say. Torch's schemas tell the adapter.
  kAllocates = 1U << 18,
  kDraws = 1U << 19,
  kGradientOf = 1U << 20,  // it is the backward op of the one that the rest describes
};

struct OpMeaning {
  std::string_view name;  // the same for its in-place, out= and _foreach_ forms; may point into the name looked up
  OpRole role = OpRole::kOther;
  std::uint32_t traits = 0;
  Singularity singularity = Singularity::kNone;
  AutocastRule autocast = AutocastRule::kPromotes;
  int bias_input = -1;            // a tensor that is merely added to the result
  std::string_view opaque_slots;  // arguments and results, between spaces, that hold a kernel's private state

  bool has(OpTrait trait) const { return (traits & trait) != 0; }
  bool is_opaque(std::string_view slot) const;

  // Its result is its only input, apart from rounding.
  bool keeps_values() const { return role == OpRole::kCast || role == OpRole::kClone; }
  // Its absolute error is the sum of its inputs'.
  bool is_sum() const { return role == OpRole::kAdd || role == OpRole::kSubtract; }
  bool is_exponential() const { return role == OpRole::kExponential || role == OpRole::kPowerOfNumber; }
  bool reads_number() const { return role == OpRole::kReadNumber; }
  bool is_compiled() const { return role == OpRole::kCompiled || role == OpRole::kGraphReplay; }
  // It may do the work of any number of ops.
  bool hides_ops() const { return is_compiled() || role == OpRole::kKernel; }
};

// Of an op that torch dispatched: "aten::add_.Tensor".
OpMeaning meaning_of(std::string_view qualified_name);

// Of a kernel, whose name is its author's choice and says nothing.
OpMeaning meaning_of_kernel(std::string_view qualified_name);

// Of an op in another tool's dump: "matmul_grad", "Tensor::__add__".
OpMeaning meaning_of_foreign(std::string_view name);

// Unlike an extension's, a kernel or a collective.
inline bool is_built_into_torch(std::string_view qualified_name) { return qualified_name.starts_with("aten::"); }

// "add" for "aten::add.Tensor", and "mylib::add" for "mylib::add.out".
std::string_view listed_op_name(std::string_view qualified_name);

}  // namespace opscope
