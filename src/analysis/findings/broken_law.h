// Faults that leave no NaN. docs/silent.md and docs/spikes.md give the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/kind.h"
#include "analysis/findings/samples.h"
#include "analysis/summary.h"

namespace opscope {

// What a healthy run keeps to.
enum class Law : std::uint8_t {
  kGradientsAreUsed,
  kParametersAreTrained,
  kUpdatesMove,
  kRecomputationRepeats,
  kReplicasAgree,
  kBatchesChange,
  kTrainingMode,
  kLossComparesAlike,
  kNoLeap,
};

// In the order in which a diagnosis tells them: an earlier one may well be the cause of a later one.
// The comments say what the evidence's `usual` and `seen` are.
enum class Breach : std::uint8_t {
  kNoStep,
  kUpdateNotStored,
  kNotWritten,
  kNoBackward,
  kClearedBeforeStep,
  kStepBeforeBackward,
  kClearedBetweenPasses,
  kNeverCleared,  // the gradient's norm in the first update, and in the last
  kStillScaled,   // seen: the loss scale
  kOtherLoss,

  kClipsAfterStep,
  kClipsNothing,
  kClipsUnused,
  kClipsScaled,  // the loss scale, and the factor by which the gradient shrank
  kClipsPartialSum,

  kReplaced,
  kMadeInForward,
  kUnregistered,
  kOtherModel,
  kIdleOptimizer,
  kLeftOut,

  kGradientsNotAveraged,  // for these three, seen: the relative distance between two replicas in the end
  kUpdatedDifferently,
  kStartedApart,
  kSameData,

  kZeroRate,
  kRateFellToZero,  // the highest rate, and the last
  kRoundedAway,     // usual: the rate; seen: the gap between the numbers near the parameter
  kMostlyRounded,   // usual: the size of a step; seen: the share of it that arrived
  kDrawsAgain,      // for these two, seen: the relative distance from the forward pass
  kRecomputedDifferently,
  kStateWrittenTwice,

  kBroadcast,
  kSoftmaxTwice,
  kSigmoidTwice,
  kProbabilitiesAsLogs,
  kShiftedTwice,  // seen: the distance from a token to its label
  kNotShifted,
  kSeesLabels,  // the scores that must be hidden, and those that are

  kNewIterator,      // usual: the loader's number of batches
  kRestartedLoader,  // likewise
  kRepeatedBatch,
  kSameDraw,
  kDuplicatedBatches,
  kLeftInEvaluation,
  kNeverInTraining,

  // For these, the largest magnitude at the finding's place in the steps before, and now.
  kSpikeFromBatch,
  kSpikeFromForward,
  kSpikeFromBackward,
  kSpikeFromUpdate,  // the update's norm
  kSpikeFromRate,    // the learning rate
  kSpikeFromOverwrite,
  kSpikeFromWeights,  // in a replay, the figure of the batch before on the same weights
  kSpikeFromOtherRank,
  kSpikeUnexplained,
  kSpikeUnrecorded,

  kDeadLayer,
  kZeroWeights,
};

constexpr bool is_spike(Breach breach) {
  return breach >= Breach::kSpikeFromBatch && breach <= Breach::kSpikeUnrecorded;
}

struct Spike {
  bool is_loss = true;  // or else the gradient norm
  std::uint64_t step = 0;
  double usual = 0;
  double value = 0;
  bool has_recovered = false;  // in the next step
  bool is_of_one_rank = false;
  bool is_kept = false;  // for a replay
};

// The finding's op has the first step in which the law was broken, and no id if the line ran no op.
struct BrokenLaw {
  static constexpr auto kKind = FindingKind::kBrokenLaw;
  Breach breach = Breach::kNoStep;
  std::uint64_t count = 0;  // of the updates, passes or calls that broke it
  std::uint64_t total = 0;  // of those that were looked at
  double usual = 0;
  double seen = 0;
  std::vector<std::string> parameters;  // the name is empty for a tensor outside any module
  std::vector<TensorSummary> tensors;
  std::optional<OpPlace> related;  // the other line that has a part in it
  std::optional<Spike> spike;
  std::vector<std::uint64_t> ranks;
  std::optional<Samples> samples;
};

}  // namespace opscope
