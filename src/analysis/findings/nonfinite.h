// A NaN or Inf that did harm. docs/nan.md gives the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/findings/kind.h"
#include "analysis/findings/samples.h"
#include "analysis/summary.h"

namespace opscope {

struct NonFiniteCause {
  enum Kind : std::uint8_t {
    kUnknown,

    // No recorded op computed it.
    kUninitialized,  // subject: the parameter or buffer, if it is one; count: of its non-finite elements
    kBadWeights,     // subject: their name, if they have one
    kBadInput,
    kOtherRank,
    kCompiledRegion,
    kGraphReplay,
    kUnknownGraphReplay,
    kKernel,
    kHiddenKernel,

    // Numbers and masks.
    kNanArgument,  // subject: its name
    kInfiniteArgument,
    kMaskedTarget,
    kMaskedRow,
    kInfiniteConstant,
    kInfOfConstants,  // it depends on no parameter, and may still be an accident

    // Singularities.
    kSingularGradient,  // subject: the forward op, range: of its input, source: a selection that left it out in vain
    kOptimizerEpsilon,
    kDivisionByZero,  // dtype
    kLogOfZero,
    kOutOfDomain,  // subject: the op, range: of its input
    kNoLabels,
    kImpossibleAlignment,
    kEmptyReduction,
    kSingleSample,

    // What led to a singularity. The subject is the singular op, with the range of its input; the source led to it.
    kCancellation,   // number: the lowest difference, limit: the size of the terms
    kRoundedByCast,  // number: what became `limit`
    kRoundedResult,  // number: the result, limit: the spacing of the dtype's numbers above 1
    kLostEpsilon,    // number: the constant, limit: what it was rounded to, or was lost beside
    kUnderflow,      // count: of zeros, limit: the dtype's least number

    // The subject is a decomposition, and the range that of its values.
    kRepeatedSingularValues,  // count: of equal pairs, if it is known
    kRepeatedEigenvalues,     // likewise
    kZeroSingularValue,       // count: of those

    // The subject is a parameter, if its name is known.
    kZeroGradient,         // count: of zeros; source: an op that was given an epsilon of 0
    kUninitializedFinite,  // range: of what the memory held, source: its allocation

    // Overflows, each with its dtype.
    kOverflow,
    kExponentialOverflow,
    kMaskOverflow,
    kRunawayLoss,  // range: from the first loss to the last
    kScalerBypassed,

    // What the order of ops in a dump suggests.
    kUnknownInDump,
    kMaskedRowInDump,
    kLogOfZeroInDump,
    kOverflowInDump,

    // From here on, its birth was not recorded.
    kSpoiltEarlier,
    kUnrecordedStep,
    kFilteredOut,
    kDroppedInput,
    kUnrecordedLoss,
    kWatched,  // count: 1 if the step was kept
    kInputNotInDump,
  };

  Kind kind = kUnknown;
  std::string subject;
  DType dtype = DType::kOther;
  std::pair<double, double> range;
  bool has_range = false;  // for the kinds that may lack it
  bool in_derivative = false;
  std::optional<OpPlace> source;  // an op other than the finding's
  double number = 0;
  double limit = 0;
  std::uint64_t count = 0;
  std::uint64_t total = 0;  // of the elements that were counted

  bool is_unrecorded() const { return kind >= kSpoiltEarlier; }
};

// In the order in which one stands for the others within a step.
enum class DamageKind : std::uint8_t {
  kLoss,
  kParameter,
  kOptimizerState,
  kBuffer,
  kGradient,
  kException,  // the program raised one on meeting the value
  kOutput,
};

// Consecutive ops of one source line that carried the value on. The place and tensor are the last one's.
struct Hop {
  OpPlace place;
  TensorSummary tensor;
  std::uint64_t ops = 1;
};

// The finding's op has the step and phase of the birth.
struct HarmfulNonFinite {
  static constexpr auto kKind = FindingKind::kNonFinite;
  bool is_nan = true;  // what was born; an Inf may turn into NaN later
  TensorSummary tensor;
  NonFiniteCause cause;
  std::optional<OpPlace> deliberate_inf;  // where the Inf came from that this op made harmful
  std::optional<OpPlace> rival;           // another line whose NaN or Inf joined this one's on the way
  std::optional<Samples> samples;

  std::vector<Hop> path;          // after the op, up to the damage
  std::uint64_t omitted_ops = 0;  // from the middle of a very long path

  DamageKind damage = DamageKind::kLoss;
  std::uint64_t damage_step = 0;
  TensorSummary damaged;  // a gradient is named after its parameter
  std::uint64_t damaged_parameters = 0;
  bool step_was_skipped = false;     // by GradScaler
  std::vector<std::uint64_t> steps;  // all in which this op did damage
  std::uint32_t damage_rank = 0;
  std::vector<std::uint64_t> ranks;  // all on which it did, in a run with several
};

}  // namespace opscope
