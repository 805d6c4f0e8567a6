#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "analysis/crash.h"
#include "analysis/flow/gradient_flow.h"
#include "analysis/ranks/stall.h"
#include "analysis/summary.h"
#include "base/selection.h"

namespace opscope {

// While a run is in progress, a loss that has had no backward pass may yet get one.
enum class Progress : std::uint8_t { kOver, kRunning };

struct DiagnosisScope {
  StepRange steps;  // in which to look for damage; its birth may lie earlier
  Progress progress = Progress::kOver;
  std::string_view fate = "was killed or is still running";  // of the process, if its recording has no end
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

struct Finding {
  bool is_nan = true;  // what was born; an Inf may turn into NaN later
  OpSummary op;        // with the step and phase of the birth
  TensorSummary tensor;
  Cause cause;
  std::optional<OpPlace> deliberate_inf;  // where the Inf came from that this op made harmful
  std::optional<OpPlace> rival;           // another line whose NaN or Inf joined this one's on the way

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

// A non-finite value that a process has handed to a collective.
struct SentFlaw {
  std::optional<CollectiveKey> key;
  std::uint64_t step = 0;
  std::shared_ptr<const Finding> story;  // up to there; null if a lower loss scale cures it
};

// In order of interest.
enum class Harmlessness : std::uint8_t {
  kLossScale,        // an overflow that a lower loss scale cures
  kGradientHandled,  // the program repaired the gradient or skipped the update
  kLossDropped,      // it reached a loss that the program never ran backward from
  kUnfollowed,       // a NaN that the program read or kept, so only it knows whether that matters
  kAbsorbed,
  kUninitialized,
  kDeliberate,
};

// A place that made non-finite values which did no damage.
struct Harmless {
  Harmlessness reason = Harmlessness::kAbsorbed;
  bool is_nan = true;
  OpPlace place;
  std::vector<std::uint64_t> steps;
};

struct Diagnosis {
  std::vector<Finding> findings;  // root cause first
  std::vector<Harmless> harmless;
  GradientFlow flow;
  std::optional<Stall> stall;
  std::optional<Crash> crash;  // the first, of any process
  std::vector<SentFlaw> sent;  // until all processes are merged
  std::vector<std::string> warnings;
  std::uint64_t processes = 0;
  std::uint64_t steps = 0;  // that finished, in the process that has most
  std::uint64_t ops = 0;
  bool is_partial = false;  // part of the run could not be checked, and the warnings say which
  bool is_blind = false;    // to a loss, gradient, parameter or output, so that finding nothing is no verdict

  bool has_findings() const { return !findings.empty() || !flow.findings.empty() || stall || crash; }
  bool has_verdict() const { return has_findings() || !is_blind; }

  bool has_unfollowed_nan() const {
    return std::ranges::count(harmless, Harmlessness::kUnfollowed, &Harmless::reason) != 0;
  }

  // Otherwise it is told as the likely consequence of another.
  bool crash_is_finding() const {
    return crash && !stall && findings.empty() &&
           std::ranges::count(flow.findings, FlowKind::kBackwardError, &FlowFinding::kind) == 0;
  }
};

}  // namespace opscope
