#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/summary.h"

namespace opscope {

struct CompareOptions {
  std::optional<double> loss_scale;  // of the candidate's gradients against the reference's; found if absent
  bool exact = false;                // any differing bit is a finding
  bool keep_rows = false;
};

enum class Verdict : std::uint8_t { kIdentical, kWithinRounding, kInconclusive, kDiverges };

// "approximate": "tanh" against "none". Also for dtypes and inputs.
struct Contrast {
  std::string what;
  std::string reference;
  std::string candidate;
};

// Where a divergence shows. Errors are L2 distances relative to the tensor's norm.
struct Consequence {
  std::string what;  // "the loss", "the gradient of head.weight"
  std::uint64_t step = 0;
  double error = 0;
};

// Two saved tensors, held against each other element by element.
struct ExactGap {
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
  std::shared_ptr<const ExactGap> gap;
};

// How to record a run again so that it saves a finding's tensors.
struct Capture {
  std::vector<std::string> patterns;
  std::uint64_t step = 0;
  std::string folder;   // of the present recording
  std::string program;  // empty unless `opscope run` started it
};

// A place where the candidate leaves the reference by more than its inputs and its precision explain.
struct Divergence {
  std::string kind;  // docs/compare.md lists them
  std::string explanation;
  OpSummary op;  // the candidate's
  std::optional<OpSummary> reference_op;
  double error = 0;
  double expected = 0;
  std::vector<Contrast> contrasts;
  std::vector<Consequence> consequences;  // the first few
  std::uint64_t consequence_count = 0;
  std::vector<SavedPair> saved_pairs;
  std::vector<Capture> captures;  // for the reference and the candidate, if their tensors were not saved
  bool is_in_reference = false;   // and then `op` is that run's
};

// What the losses, outputs, gradients and parameters say, and how much of the runs they say it of.
struct Ends {
  std::optional<Divergence> finding;     // until the verdict is given
  std::optional<std::uint64_t> drift;    // the step from which the runs are too far apart to compare their tensors
  std::optional<Consequence> far_apart;  // where drift has taken the loss or the result to another value
  std::optional<std::uint64_t> common_damage;  // the step in which both runs have their first harmful NaN or Inf
  std::optional<std::uint64_t> common_crash;   // the step in which both crash in the same way
  std::vector<std::uint64_t> steps;            // whose tensors were compared
  double rounding = 0;                         // of the coarsest type in use
  std::uint64_t measured = 0;
  std::uint64_t unmeasured = 0;
  bool differ = false;                // by any amount
  bool has_unrecorded_steps = false;  // of which at most the loss is known
  bool lengths_differ = false;
  bool is_unfinished = false;  // a run was stopped, or still goes on
  bool skips_tensors = false;  // by a filter, or for lack of statistics
  bool is_blind = false;       // to a loss, gradient, parameter or output, which has no statistics

  bool drifts_from_the_start() const { return drift && (steps.empty() || steps.front() >= *drift); }

  bool is_narrowed() const {
    return drift || (common_damage && differ) || unmeasured != 0 || has_unrecorded_steps || lengths_differ ||
           is_unfinished || skips_tensors;
  }
};

// One output tensor of either run, beside its counterpart if it has one.
struct TensorRow {
  struct Side {
    const Op* op = nullptr;
    const Value* value = nullptr;
  };
  Side reference;
  Side candidate;
  float scale = 1;  // by which the candidate's values are larger through loss scaling
  std::optional<float> error;
  std::optional<float> expected;
  bool is_finding = false;
  std::shared_ptr<const ExactGap> exact;
};

// The rows of one rank, in the candidate's order. They point into the traces.
struct RankRows {
  std::string name;  // "rank 0", "worker_gpu.0"
  std::shared_ptr<const Trace> reference;
  std::shared_ptr<const Trace> candidate;
  std::vector<TensorRow> rows;
};

struct Comparison {
  Verdict verdict = Verdict::kIdentical;
  std::vector<Divergence> findings;  // root cause first
  std::vector<Divergence> harmless;  // differences that died out
  std::vector<Contrast> settings;    // the vitals that differ
  std::vector<std::string> warnings;
  std::uint64_t steps = 0;          // that both runs have
  std::uint64_t reference_ops = 0;  // that compute something, in those steps
  std::uint64_t candidate_ops = 0;
  std::uint64_t paired_ops = 0;
  Ends ends;
  bool is_damaged = false;  // or a recording has left something out, and the warnings say what
  bool micro_batches_differ = false;
  bool is_across_layouts = false;  // then no ops are paired, and these two count instead
  std::uint64_t gradients = 0;
  std::uint64_t paired_gradients = 0;
  std::optional<Consequence> largest;  // among losses and gradients
  std::vector<double> loss_scales;     // each that was taken out
  std::vector<SavedPair> saved_pairs;  // in the candidate's order
  std::vector<RankRows> ranks;         // only with keep_rows

  bool is_partial() const { return is_damaged || ends.is_narrowed(); }
};

}  // namespace opscope
