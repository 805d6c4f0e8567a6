// The laws of training, each in a file of its own. docs/silent.md gives the rules.
#pragma once

#include <set>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/laws/loss_graph.h"
#include "analysis/laws/training.h"

namespace opscope::laws {

// A fault that comes back in fewer updates or passes than this may be part of starting up.
inline constexpr std::size_t kFewestRepeats = 2;
// What stays the same for fewer than this may change yet.
inline constexpr std::size_t kFewestUnchanged = 8;

enum class Level : std::uint8_t { kSuspicion, kFinding };

constexpr Level finding_if(bool cannot_be_meant) { return cannot_be_meant ? Level::kFinding : Level::kSuspicion; }

struct Verdicts {
  std::vector<Finding> findings;
  std::vector<Finding> suspicions;

  // One breach on one line is told once, with the parameters of all.
  void add(Level level, OpPlace place, BrokenLaw evidence);
  bool has(Breach breach) const;
};

void check_missing_update(const Training& training, Verdicts& verdicts);
void check_lost_gradients(const Training& training, Verdicts& verdicts);
void check_stale_gradients(const Training& training, Verdicts& verdicts);
void check_clipping(const Training& training, Verdicts& verdicts);
void check_unscaling(const Training& training, Verdicts& verdicts);
void check_untrained(const Training& training, Verdicts& verdicts);
void check_learning_rate(const Training& training, Verdicts& verdicts);
void check_rounding(const Training& training, Verdicts& verdicts);
void check_dead_layers(const Training& training, Verdicts& verdicts);
void check_training_mode(const Training& training, Verdicts& verdicts);

// Returns whether there was any.
bool check_recomputation(const Training& training, Verdicts& verdicts);

// Of the sampled passes.
void check_batches(std::span<const LossGraph> graphs, Verdicts& verdicts);
void check_broadcasting(const LossGraph& graph, Verdicts& verdicts);
void check_double_softmax(const LossGraph& graph, Verdicts& verdicts);
void check_labels(std::span<const LossGraph> graphs, Verdicts& verdicts);

// Returns whether the run has enough steps to show one.
bool check_spikes(const Training& training, Verdicts& verdicts);

// Those that watching has found, or the one that a replay has met again.
void tell_watched_spikes(const Training& training, Verdicts& verdicts);

}  // namespace opscope::laws
