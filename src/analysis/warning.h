// What narrows a result, or must be known to read it. report/warning_text.cpp has the words.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/process_end.h"

namespace opscope {

// The comments name the fields of Warning that a kind fills.
enum class WarningKind : std::uint8_t {
  // Of any recording.
  kFromReader,          // text: its message
  kNoEnd,               // rank, end if it is known
  kStoppedEarly,        // rank, text: the recorder's error
  kFiltered,            // text: the filters
  kUncheckedDevice,     // counts: tensors, text: the device
  kUncheckedKind,       // counts: tensors, text: why they are no plain arrays
  kUncheckedValueless,  // counts: tensors
  kUnreadTables,        // counts: tables
  kDryRun,
  kUnrecordedChild,
  kGraphReplays,         // counts: replays, the ops in them
  kUnknownGraphReplays,  // counts: replays

  // Of a diagnosis.
  kOpsFiltered,   // text: the filters
  kStepsDropped,  // text: the size limit
  kMoreDamage,    // counts: lines
  kSubclassGradient,
  kUnrecordedInfLoss,  // rank, step
  kInterrupted,        // rank, end
  kHelperCrashed,      // rank, crash, end
  kAbsentRanks,        // counts: the job's size, then each rank that is there
  kHangInSkippedSteps,
  kHangInSends,
  kHangInCompiledCode,
  kInferredFromOrder,
  kNonFiniteWithoutOrder,  // step, counts: the ops that made some from finite inputs, text: one of them
  kWatched,
  kWatchedNothing,
  kSkippedByScaler,  // counts: steps
  kNotReplayed,      // step, crash, end
  kDidNotRecur,      // step
  kExcerpt,          // rank, counts: the first step and the end of each part that was read
  kSilentProcesses,  // counts: their numbers among those that share a diagnosis

  // Of a comparison.
  kReferenceFiltered,  // text: the filters
  kCandidateFiltered,  // text: the filters
  kLoneBuffer,         // text: its name, number: 1 if it is the candidate that writes it
  kStepsDiffer,        // counts: the reference's steps, the candidate's, those in common
  kFewStatistics,
  kOnlyReferenceSaved,
  kOnlyCandidateSaved,
  kSkippedInOneRun,     // step
  kEndsAtSkippedStep,   // step
  kDrifted,             // step
  kCommonCrash,         // step, crash, end
  kCommonReplicaDrift,  // step
  kLoneProcess,         // text: its name, counts: the processes that pair, all
  kOnlyStatistics,
  kScalerOverflow,     // step
  kStatisticsDrifted,  // step
  kDumpStepsDiffer,    // counts: as for kStepsDiffer
  kFewOpsPaired,

  // Of memory and precision.
  kDryRunRaised,
  kMemoryFiltered,  // text: the filters
  kPeakOfKeptSteps,
  kFloat16Already,

  // Of a graph.
  kNodesWithoutStack,  // counts: those nodes, all
  kLossScaleIncluded,  // number
  kNanBornOutsideGraph,
  kInfBornOutsideGraph,
  kSimplified,  // text: the value of --detail, counts: that of --depth, if any
  kOutlined,
  kFoldedForRoom,
};

struct Warning {
  WarningKind kind = WarningKind::kFromReader;
  std::uint32_t rank = 0;
  std::uint64_t step = 0;
  std::vector<std::uint64_t> counts;
  double number = 0;
  std::string text;
  CrashCause crash = CrashCause::kException;
  std::optional<ProcessEnd> end;

  bool operator==(const Warning&) const = default;
};

using Warnings = std::vector<Warning>;

Warning reader_warning(std::string message);
Warnings reader_warnings(std::span<const std::string> messages);

// Adds those that `whole` does not have yet.
void merge_into(Warnings& whole, const Warnings& part);

}  // namespace opscope
