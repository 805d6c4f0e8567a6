// How far apart two correct runs may be. Every such number of `compare` stands here; docs/compare.md gives the rules.
// An error is an L2 distance, as a share of the larger norm. Noise is the error that is nobody's fault.
#pragma once

#include <cstdint>

#include "ops/op_meaning.h"
#include "opscope/dtype.h"

namespace opscope {

// The typical relative error of one rounding; 0 for exact types.
double rounding_of(DType dtype);

// Below this size the type's rounding is absolute. 0 for types whose range is that of float32.
double least_normal_of(DType dtype);

enum class ErrorClass : std::uint8_t {
  kStable,
  kAmplifying,  // a softmax, an exponential or the like is among the ops
};

// By how much ops may raise the noise.
constexpr double margin_of(ErrorClass ops) { return ops == ErrorClass::kStable ? 5 : 12; }

// How far off the result of correct ops may be.
double allowed_error(double input_error, double rounding, ErrorClass ops);

// The same for one op, from the noise that its inputs and its rounding bring.
double allowed_error_of_op(double noise, const OpMeaning& op);

// The same for an anchor that was measured by so many tokens, or by none if as a whole. It has a ceiling, so that an
// error cannot grow from anchor to anchor without end.
double allowed_error_of_anchor(double input_error, double rounding, ErrorClass ops, std::size_t tokens);

// The same where the inputs are unknown, and only the mean of the errors before the result is.
double allowed_error_of_statistics(double mean_error, double rounding, bool follows_gradients);

// By this much, two ways of computing one thing in float32 may differ whatever their inputs.
constexpr double floor_of(ErrorClass ops) { return ops == ErrorClass::kStable ? 3e-6 : 3e-5; }

// Sizes of errors.
inline constexpr double kLowPrecision = 1e-5;  // rounding above this is that of 16 bits or fewer
inline constexpr double kSmallError = 0.03;    // inputs with more error than this explain anything
inline constexpr double kLargeError = 0.1;     // more than rounding gives in any type that is trained in
inline constexpr double kUnrelated = 0.3;      // tensors this far apart have little in common
inline constexpr double kFarApart = 0.5;       // one number is twice the other
inline constexpr double kOtherScale = 0.9;     // one tensor is ten times the other, as by a loss scale
inline constexpr double kMostError = 2;        // of opposite tensors; it also stands for an unknown error

// Measuring.
inline constexpr double kMaskValue = -9000;           // masks use -1e4 or less, which bfloat16 rounds to -9984
inline constexpr double kMaskDominance = 1000;        // times the largest score, from where a mask swamps the sums
inline constexpr double kSameNumber = 1e-7;           // a double, and the float32 nearest to it
inline constexpr double kFloatRounding = 1e-6;        // a few roundings in float32
inline constexpr double kFactorRounding = 1e-4;       // of a factor like 1 - beta, if a kernel takes it in float32
inline constexpr double kArgumentRounding = 1e-3;     // of an op's number that the program may have computed
inline constexpr double kReadNumberMargin = 8;        // by how much Python may raise the error of a number it read
inline constexpr double kCancelledShare = 0.03;       // of the typical gradient; a smaller one is mostly rounding
inline constexpr double kNearZeroLoss = 0.01;         // of the largest loss; a smaller one is mostly rounding
inline constexpr std::uint64_t kFewestForShift = 64;  // elements, from which rounding cancels in a norm
inline constexpr std::uint64_t kFewestForSums = 16;   // elements, below which all of a result may have cancelled
inline constexpr double kMostConcentration = 16;      // of a tensor's squared error in a part of it

// Following an error. Sketches estimate one within 0.7 to 1.3 times, so each margin is at least 2.
inline constexpr double kSurvivalMargin = 3;      // an error that is less than this above another may be the same
inline constexpr double kLeastMargin = 2;         // where more than the error speaks for a fault
inline constexpr double kShiftMargin = 0.5;       // times any margin, for a change of the norm, which is exact
inline constexpr double kUpdateMargin = 4;        // an update's noise is itself an estimate
inline constexpr double kPlainUpdateGain = 2;     // by how much momentum may raise a gradient's noise
inline constexpr double kNoiseCarriedOver = 0.5;  // of a parameter's noise, into that of its next update
inline constexpr double kShareOfLeap = 0.25;      // of an end's leap, from which an op counts as being as far off

// Blaming.
inline constexpr double kOtherAttentionScale = 0.02;   // more than rounding the factor to bfloat16 gives
inline constexpr double kKernelFloor = 1e-3;           // two correct kernels on the same bits, as with TF32
inline constexpr double kKernelRoundings = 30;         // the same in low precision
inline constexpr double kRuinedError = 0.05;           // low precision is at fault only from here on
inline constexpr double kUnderflowShare = 0.02;        // of the elements, newly zero
inline constexpr std::uint32_t kFewestAdditions = 16;  // in a row, before a sum can outgrow its terms
inline constexpr double kLostUpdate = 0.5;  // of the reference's update, which rounding must have left less of

// Dumps, which have only statistics and no edges.
inline constexpr double kHalfOfFloat32 = 0x1p-12;      // of its 24 bits; logs print no more
inline constexpr double kGradientRoom = 3;             // one rounding can switch a ReLU or a maximum
inline constexpr double kMostRoom = 0.75;              // with more, even a tensor of zeros would nearly pass
inline constexpr double kRunningMeanLength = 16;       // outputs, about those of one layer
inline constexpr double kFewUpdatesShare = 0.1;        // of an optimizer's outputs, whose gradients may be all rounding
inline constexpr double kPairedShareOfDump = 2.0 / 3;  // of the ops, for a verdict

// Pairing by content.
inline constexpr double kAlikeShare = 0.75;       // of the ops, that must pair for two programs to be compared op by op
inline constexpr double kCoveredShare = 0.9;      // of the gradients, that must pair for an agreement without that
inline constexpr double kSameTokenError = 0.04;   // of two embeddings of one token, also if one table has 8 bits
inline constexpr double kRelatedError = 0.5;      // activations that are further apart may be any two
inline constexpr double kUnrelatedWeights = 0.4;  // 4-bit quantization stays below this
inline constexpr double kResumedShare = 0.1;  // of the distance at the start, within which a step is the resumed one

// Two copies of a weight, one of which may have been rounded.
constexpr double same_weight_room(double rounding) { return 1e-5 + 4 * rounding; }

// Anchors.
inline constexpr double kWorstTokenRoom = 8;        // times the root mean square of all tokens' errors
inline constexpr double kUsualCeiling = 0.15;       // of the allowed error, unless the noise is itself a third of that
inline constexpr std::size_t kFewestForMedian = 8;  // tokens
inline constexpr double kAnchorFloor = 5e-5;        // float32 sums of some thousand terms, taken in another order
inline constexpr double kHiddenRoundings = 30;      // of the ops within a compiled region or a kernel
inline constexpr double kVisibleInSum = 1.5;        // times the noise of a sum's other terms

// Quantization.
inline constexpr double kStandsOut = 3;                   // times the typical layer's error
inline constexpr double kMostQuantizationError = 0.2;     // of the typical layer; 4 bits give about 0.1
inline constexpr std::size_t kFewestQuantizedLayers = 3;  // for one to be typical

// Gradients and updates, where the ops that make them cannot be paired.
inline constexpr double kFirstGradientFloor = 1e-3;  // adding in another order moves a gradient by little at first
inline constexpr double kLaterGradientFloor = 0.05;  // later, ReLU and Adam magnify that
inline constexpr double kGradientRoundings = 100;
inline constexpr double kMostGradientRoom = 0.45;
inline constexpr double kFirstUpdateRoom = 0.25;  // of the update; Adam turns the noise of a few gradients into steps

// The room of the ends.
inline constexpr double kLeapMargin = 10;        // times the largest error so far
inline constexpr double kLossFloor = 1e-3;       // a mean of many terms, summed in another order
inline constexpr double kLossRoundings = 25;     // fewer than for tensors, since errors cancel in a mean
inline constexpr double kLossGrowth = 1000;      // by how much one update may magnify the errors before it
inline constexpr double kMostGrownLoss = 0.05;   // and up to what
inline constexpr double kTensorFloor = 0.02;     // one flipped ReLU or chosen expert in a small model
inline constexpr double kTensorRoundings = 150;  // over the depth of a model
inline constexpr double kFlipRoom = 20;          // times the root of the earlier error, for flipped ReLUs
inline constexpr double kFlipLeap = 5;           // the same, below which a creeping error is no leap
inline constexpr double kOneGradientRoom = 2.5;  // the worst of many is further off than all together

}  // namespace opscope
