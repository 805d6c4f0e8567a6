#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/warning.h"

namespace opscope {

// What a comparison keeps of each output tensor.
enum class RowDetail : std::uint8_t {
  kNone,
  kErrors,      // small enough to keep for every rank
  kEverything,  // which keeps the traces alive
};

struct CompareOptions {
  std::optional<double> loss_scale;  // of the candidate's gradients against the reference's; found if absent
  bool exact = false;                // any differing bit is a finding
  RowDetail rows = RowDetail::kNone;
  std::uint64_t window_bytes = 80 << 20;  // of each run's step files, that are read at a time

  bool keeps_rows() const { return rows != RowDetail::kNone; }
};

// In the order in which a step makes them.
enum class EndKind : std::uint8_t {
  kOutput,
  kLoss,
  kGradients,    // all taken together
  kOneGradient,  // the worst
  kParameters,
};

enum class Verdict : std::uint8_t { kIdentical, kWithinRounding, kInconclusive, kDiverges };

// How far one end is off, at the worst of the steps that the verdict speaks of.
struct EndReading {
  Consequence difference;
  double expected = 0;
};

struct TokenCounts {
  std::uint64_t paired = 0;
  std::uint64_t padding = 0;  // these two in both runs together
  std::uint64_t unknown = 0;  // their rows were not kept
  std::uint64_t only_in_reference = 0;
  std::uint64_t only_in_candidate = 0;

  bool is_one_within_other() const { return paired != 0 && (only_in_reference == 0 || only_in_candidate == 0); }
  bool each_has_others() const { return only_in_reference != 0 && only_in_candidate != 0; }
};

// A module's output in the candidate, against its counterpart.
struct ModuleError {
  std::string module;
  std::string reference_module;
  OpId op = 0;
  double error = 0;
  double expected = 0;
};

// One activation's error at each token: where the passes first differ, or else the last that shows its tokens.
struct TokenProfile {
  std::string module;
  double expected = 0;
  std::vector<std::pair<TokenPlace, double>> errors;  // by the reference's places
};

// The forward pass of one step: that of the finding, or else the first.
struct ForwardPass {
  std::uint64_t step = 0;
  std::vector<ModuleError> modules;        // in the order in which they return
  std::optional<std::size_t> first_apart;  // among those
  TokenCounts tokens;
  bool has_tokens = false;    // as opposed to samples that stand alone
  bool moves_tokens = false;  // so they were paired by their rows
  TokenProfile profile;
};

// What the losses, outputs, gradients and parameters say, and how much of the runs they say it of.
struct Ends {
  std::optional<Finding> finding;        // until the verdict is given
  std::optional<std::uint64_t> drift;    // the step from which the runs are too far apart to compare their tensors
  std::optional<Consequence> far_apart;  // where drift has taken the loss or the result to another value
  std::optional<std::uint64_t> common_damage;  // the step in which both runs have their first harmful NaN or Inf
  std::optional<std::uint64_t> common_crash;   // the step in which both crash in the same way
  std::vector<std::uint64_t> steps;            // whose tensors were compared
  std::map<EndKind, EndReading> readings;
  double rounding = 0;  // of the coarsest type in use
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
  std::shared_ptr<const ExactDifference> exact;
};

// How far one of the candidate's output tensors is off.
struct TensorError {
  OpId op = 0;
  float error = 0;
  std::optional<float> expected;
  bool is_finding = false;
};

// The rows of one rank, in the candidate's order. They point into the traces.
struct RankRows {
  std::string name;  // "rank 0", "worker_gpu.0"
  std::shared_ptr<const Trace> reference;
  std::shared_ptr<const Trace> candidate;
  std::vector<TensorRow> rows;
  std::vector<TensorError> errors;  // in place of the traces and rows, with RowDetail::kErrors
};

inline constexpr std::size_t kMostFindings = 3;

struct Comparison {
  Verdict verdict = Verdict::kIdentical;
  std::vector<Finding> findings;   // root cause first
  std::vector<Finding> harmless;   // differences that died out
  std::vector<Contrast> settings;  // the vitals that differ
  Warnings warnings;
  std::uint64_t steps = 0;          // that both runs have
  std::uint64_t reference_ops = 0;  // that compute something, in those steps
  std::uint64_t candidate_ops = 0;
  std::uint64_t paired_ops = 0;
  Ends ends;
  std::optional<ForwardPass> forward;
  std::int64_t step_offset = 0;   // the reference's step that the candidate's step 0 stands for
  double quantization_noise = 0;  // what the typical layer adds, if one run alone is quantized
  bool programs_differ = false;   // so they were compared by their anchors, and not op by op
  bool is_damaged = false;        // or a recording has left something out, and the warnings say what
  bool micro_batches_differ = false;
  bool is_across_layouts = false;  // then no ops are paired, and these two count instead
  std::uint64_t gradients = 0;
  std::uint64_t paired_gradients = 0;
  std::optional<Consequence> largest;  // among losses and gradients
  std::vector<double> loss_scales;     // each that was taken out
  std::vector<SavedPair> saved_pairs;  // in the candidate's order
  std::vector<RankRows> ranks;         // only if rows were asked for

  bool is_partial() const { return is_damaged || ends.is_narrowed(); }
};

}  // namespace opscope
