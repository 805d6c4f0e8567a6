// Where two runs really differ. docs/compare.md gives the rules.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/kind.h"
#include "analysis/summary.h"

namespace opscope {

struct Finding;

enum class DivergenceCause : std::uint8_t {
  // Found by pairing ops.
  kArgument,
  kOptimizerArgument,
  kComputation,  // other ops
  kOneOfKernels,
  kLayout,  // other views of the same tensor
  kKernel,  // the same op on the same bits
  kData,
  kWeights,
  kRandom,
  kAmplified,
  kAccumulation,
  kUnderflow,
  kNonFinite,
  kScaleLeftIn,
  kGradientCut,
  kGradientKept,
  kUpdate,
  kNotUpdated,
  kUpdateLost,
  kBits,

  // Found between two anchors.
  kSomewhereInStretch,  // the op is only the first of several that may be at fault
  kRowsNotKept,         // of the tokens that differ, so the op is only where that shows
  kOmittedOps,          // the reference does more to the op's result
  kOtherInputs,         // the same ops, so what they read besides the activations differs
  kOtherIndices,
  kOtherWeight,  // these four have a `name`
  kWeightOrder,
  kFusedOrder,
  kQuantized,  // `number` is how many times the next layer's error this one has
  kCompiledRandom,
  kInCompiledCode,
  kBatchStatistics,

  // Found in what a step starts from.
  kOptimizerSetting,
  kOptimizerState,  // these four have a `name`
  kStepCount,
  kBuffer,
  kParameter,
  kOtherLossScale,
  kCarriedTensor,

  // Found at the runs' ends.
  kUnexplained,
  kNotRecorded,
  kOtherResult,    // has a `name`, and no op
  kLoneNonFinite,  // these two have `own_finding`
  kLoneCrash,

  // Found in the parameters of all ranks.
  kInitialWeights,
  kBatchResults,
  kGradients,
  kGradientsOfRanks,
  kNonFiniteGradients,
  kUnreduced,
  kGradientsCleared,
  kGradientsChanged,  // between micro-batches
  kCustomBackward,
  kModelOrLoss,         // as the next, where no output could be compared
  kLossWeights,         // they differ from the start of backward on
  kAllGradientsScaled,  // these two have the factor as their `number`
  kSomeGradientsScaled,
  kFirstUpdate,
  kReplicaGradients,  // these two have `usual_rank`
  kReplicaParameters,

  // Found in statistics alone.
  kStatistics,
  kNonFiniteInReference,
  kNonFiniteInCandidate,
  kFloat16Overflow,
  kFloat16Underflow,  // `number` is the reference's largest value
  kRandomDraws,
  kInput,
};

// Why a difference in statistics is harmless.
enum class DivergenceExcuse : std::uint8_t { kNone, kFewUpdates, kCancellation };

// What a resumed run has not restored.
enum class Omission : std::uint8_t {
  kNone,
  kMoments,
  kStepCount,
  kLearningRate,
  kLossScale,
  kBuffers,
  kRandomState,
  kData,
  kWeights,
};

// Both count from 0, and leave out padding.
struct TokenPlace {
  std::uint64_t sequence = 0;
  std::uint64_t position = 0;

  auto operator<=>(const TokenPlace&) const = default;
};

// "approximate": "tanh" against "none". Also for dtypes and inputs.
struct Contrast {
  std::string what;
  std::string reference;
  std::string candidate;
};

// Values that differ may still print alike.
inline void drop_equal(std::vector<Contrast>& contrasts) {
  std::erase_if(contrasts, [](const Contrast& contrast) { return contrast.reference == contrast.candidate; });
}

// What a difference is measured in.
struct Subject {
  enum Kind : std::uint8_t {
    kLoss,
    kModelOutput,
    kFinalResult,  // of a program without a model
    kAnyResult,
    kNumberRead,  // by the program
    kSentTensor,
    kAllGradients,
    kAllParameters,
    kAllUpdates,

    // These have a name.
    kTensor,
    kGradient,
    kOutputOfOp,
  };

  Kind kind = kLoss;
  std::string name;
  std::optional<Role> role;  // of the named tensor, where that is worth telling
};

// Where a divergence shows. Errors are L2 distances relative to the tensor's norm.
struct Consequence {
  Subject subject;
  std::uint64_t step = 0;
  double error = 0;
};

// Two saved tensors, held against each other element by element.
struct ExactDifference {
  double error = 0;  // the L2 distance, relative to the larger norm
  double cosine = 1;
  std::uint64_t differing = 0;  // elements
  std::vector<std::int64_t> worst_index;
  double worst_reference = 0;
  double worst_candidate = 0;
};

struct SavedPair {
  OpPlace op;  // the candidate's
  std::string slot;
  std::shared_ptr<const ExactDifference> difference;
};

// How to record a run again so that it saves a finding's tensors.
struct Capture {
  std::vector<std::string> patterns;
  std::uint64_t step = 0;
  std::string folder;   // of the present recording
  std::string program;  // empty unless `opscope run` started it
};

// The candidate leaves the reference by more than its inputs and its precision explain. The finding's op is the
// candidate's.
struct Divergence {
  static constexpr auto kKind = FindingKind::kDivergence;
  DivergenceCause cause = DivergenceCause::kComputation;
  std::optional<OpSummary> reference_op;
  double error = 0;
  double expected = 0;
  std::vector<Contrast> contrasts;
  std::vector<Consequence> consequences;  // the first few
  std::uint64_t consequence_count = 0;
  std::vector<SavedPair> saved_pairs;
  std::vector<Capture> captures;  // for the reference and the candidate, if their tensors were not saved
  bool is_in_reference = false;   // and then the op is that run's

  // What some causes rest on.
  DivergenceExcuse excuse = DivergenceExcuse::kNone;
  Omission omission = Omission::kNone;
  std::optional<TokenPlace> token;  // the first that differs, in the reference
  std::string name;
  double number = 0;
  std::uint64_t usual_rank = 0;                // whose replica is like most
  std::shared_ptr<const Finding> own_finding;  // of the diagnosis of one run
};

}  // namespace opscope
