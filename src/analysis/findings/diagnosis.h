// All that `diagnose` says of a run.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/warning.h"
#include "base/selection.h"

namespace opscope {

// While a run is in progress, a loss that has had no backward pass may yet get one.
enum class Progress : std::uint8_t { kOver, kRunning };

struct DiagnosisScope {
  StepRange steps;  // in which to look for damage; its birth may lie earlier
  Progress progress = Progress::kOver;
  std::optional<ProcessEnd> end;  // for a recording that has none
};

// A non-finite value that a process has handed to a collective.
struct SentNonFinite {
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

enum class Idleness : std::uint8_t {
  kNotTrained,  // frozen, or in no optimizer that stepped
  kUnused,      // no loss depends on it
  kTarget,      // it only makes targets, or the program updates it in another way
  kNotReached,
  kFrozen,  // its module runs in eval mode and without gradients
};

// Parameters that got no gradient, which is no fault.
struct IdleParameters {
  Idleness reason = Idleness::kNotTrained;
  std::uint32_t rank = 0;
  std::vector<std::string> names;  // the name is empty for a tensor outside any module
  std::optional<OpPlace> cut;
};

// One that watching has found, or that a replay is to meet again.
struct RankBadStep {
  std::uint32_t rank = 0;
  BadStep bad;
  bool has_run = false;       // in the replay
  bool has_recurred = false;  // likewise
  std::string recording;
};

enum class Observation : std::uint8_t { kOps, kWatch, kReplay };

struct Diagnosis {
  std::vector<Finding> findings;    // in order of kind, and the root cause first
  std::vector<Finding> suspicions;  // which may be meant
  std::vector<Law> checked;
  std::vector<Law> unchecked;        // for want of steps or ops; neither has any if the program does not train
  std::vector<std::string> ignored;  // the kinds that were found, and that the user means
  std::vector<Harmless> harmless;
  std::vector<IdleParameters> idle;
  std::optional<Finding> crash;     // the first, of any process; among the findings unless another explains it
  std::vector<SentNonFinite> sent;  // until all processes are merged
  std::vector<RankBadStep> bad_steps;
  Observation observation = Observation::kOps;
  Warnings warnings;
  std::uint64_t processes = 0;
  std::uint64_t steps = 0;  // that finished, in the process that has most
  std::uint64_t ops = 0;
  bool is_partial = false;  // part of the run could not be checked, and the warnings say which
  bool is_blind = false;    // to a loss, gradient, parameter or output, so that finding nothing is no verdict

  bool has_findings() const { return !findings.empty(); }
  bool has_verdict() const { return has_findings() || !is_blind; }

  bool has_unfollowed_nan() const {
    return std::ranges::count(harmless, Harmlessness::kUnfollowed, &Harmless::reason) != 0;
  }

  bool is_narrowed() const { return is_partial || has_unfollowed_nan(); }

  // The one that `opscope replay` would take; null if none was kept.
  const RankBadStep* kept_step() const {
    const RankBadStep* best = nullptr;
    for (const RankBadStep& one : bad_steps) {
      if (one.bad.is_kept && observation == Observation::kWatch &&
          (best == nullptr || is_more_urgent(one.bad, best->bad)))
        best = &one;
    }
    return best;
  }

  // Null if there is none.
  const Finding* first(FindingKind kind) const {
    const auto found = std::ranges::find(findings, kind, &Finding::kind);
    return found == findings.end() ? nullptr : &*found;
  }
};

}  // namespace opscope
