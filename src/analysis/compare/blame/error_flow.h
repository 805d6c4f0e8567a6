// Follows the difference between two aligned runs along the candidate's data flow. docs/compare.md gives the rules.
//
// The same op with the same arguments is right in both runs, whatever it does to its inputs' errors. So an error is
// suspect only where the runs do something else, or where low precision is plainly at fault. From there each value
// carries the error that it would have had without the suspect, until the difference sinks into that noise or
// reaches something that matters.
#pragma once

#include <deque>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "analysis/compare/align/named_pairs.h"
#include "analysis/compare/blame/suspect.h"
#include "analysis/compare/blame/unpaired_path.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {

// What one window of steps leaves for the next.
struct FlowMemory {
  double host_noise = 0;           // the largest error of a number that the program has read
  bool optimizers_differ = false;  // in a setting that changes the update
  bool has_drifted = false;
  bool starts_apart = false;  // most gradients differed, for no known reason, before any update
  bool has_skipped = false;   // one run alone has, to lower its loss scale
  bool is_resumed = false;    // one run is, so its running totals start anew
  bool has_gradients = false;
  bool any_gradient_differs = false;
  bool any_bit_differs = false;
};

class ErrorFlow {
 public:
  // Fills in the result's warnings, largest error and loss scales, and `rows` if that is not null.
  ErrorFlow(const RunIndex& reference, const RunIndex& candidate, const NamedPairs& named,
            const CompareOptions& options, FlowMemory& memory, Comparison& result, std::vector<TensorRow>* rows);

  // Unless the programs `are_alike`, it only takes note of the gradients, and judges the update.
  void follow_step(const StepIndex& reference, const StepIndex& candidate, bool are_alike);

  const std::deque<Suspect>& suspects() const { return suspects_; }

 private:
  // What is known of one of the candidate's values. Suspects are counted from 1.
  struct State {
    float error = 0;
    float noise = 0;              // the error that is nobody's fault
    float terms_error = 0;        // of a running sum: what its terms' errors amount to
    std::uint32_t additions = 0;  // in a row, in low precision
    std::uint32_t suspect = 0;
    std::uint32_t setting = 0;  // a differing setting upstream, however small its effect
    std::uint32_t partner = 0;  // 1 + the position of the reference's value that it was measured against
    bool is_known = false;
    bool is_scaled = false;
  };

  // A pair's inputs taken together.
  struct Inflow : State {
    const Value* unseen_reference = nullptr;  // inputs that took different ways, and could not be measured
    const Value* unseen = nullptr;
    double rounding = 0;
    bool is_identical = true;
    bool has_floats = false;
  };

  // error_flow.cpp: carrying errors along.
  State& state(const Value& value);
  State inherited_state(const Value& value);
  static void absorb(State& whole, const State& part, double weight = 1);
  std::optional<Difference> measure(const Value& reference, const Value& candidate) const;
  void forget_parameters();
  void take_up_after_gap(const StepIndex& reference, const StepIndex& candidate);
  void follow_unpaired(const OpInstance& instance);
  void follow_cast(const OpInstance& instance, const State& inflow, const Value& output);
  void follow_instance(const OpInstance& instance);
  void judge_output(const OpInstance& reference_instance, const OpInstance& instance, const Inflow& inflow,
                    const Value& reference, const Value& output, const Difference& difference,
                    std::uint32_t& suspect_number);
  void follow_pair(const OpInstance& reference_instance, const OpInstance& instance);
  Inflow gather_inputs(const OpInstance& reference_instance, const OpInstance& instance);
  void record_measurement(State& own, const Value& reference, const Difference& difference, double margin);
  void add_suspect(State& own, Suspect suspect);
  void confirm_suspect(const State& own, const Subject& subject, bool is_trained);
  void add_row(const OpInstance* reference_instance, const Value* reference, const OpInstance* instance,
               const Value* value, const std::optional<Difference>& difference, double expected);

  // judge_paths.cpp: where a way without a counterpart goes wrong.
  bool compare_input(const Value& reference, const Value& value, const OpInstance& reader, double weight = 1);
  double judge_path(const Value& reference, const Value& value, const OpInstance& reader, const Difference& difference,
                    bool is_exact_miss);
  std::optional<Suspect> judge_unseen(const Value& reference, const Value& value, const OpInstance& reader,
                                      const Difference& difference, double noise);
  void note_agreement(const Value& value, const OpInstance& reader);
  bool has_agreed(const Value& value, const OpInstance& reader) const;
  Suspect blame_path(const Value& reference, const Value& value, const OpInstance& reader);
  void blame_other_ops(const UnpairedPath& theirs, const UnpairedPath& ours, Suspect& suspect) const;
  void blame_kernel(const UnpairedPath& theirs, const UnpairedPath& ours, double noise, Suspect& suspect) const;
  void blame_other_views(const UnpairedPath& theirs, const UnpairedPath& ours, const OpInstance& reader,
                         Suspect& suspect) const;

  // judge_ops.cpp: where a pair of ops goes wrong.
  std::optional<Suspect> judge_pair(const OpInstance& reference_instance, const OpInstance& instance,
                                    const Inflow& inflow, const Value& output, const Difference& difference);
  std::optional<DivergenceCause> judge_precision(const OpInstance& instance, const Inflow& inflow, const Value& output,
                                                 const Difference& difference);
  bool is_other_kernel(const OpInstance& instance, bool has_same_inputs, const Difference& difference,
                       double noise) const;
  bool is_beyond_kernels(const OpInstance& instance, const Difference& difference) const;
  bool is_draw(const OpInstance& instance, const Inflow& inflow) const;
  void note_gradient_flow(const Value& reference, const Value& value, const OpInstance& reader);
  void judge_optimizer_pair(const OpInstance& reference_instance, const OpInstance& instance);

  // judge_results.cpp: losses, gradients and parameters, which are paired by name.
  void join_loss(const Mark& reference, const Mark& candidate);
  void join_gradient(std::size_t named, const Mark& reference, const Mark& candidate, double typical_rms);
  void join_updates(const StepIndex& reference, const StepIndex& candidate);
  void join_update(std::size_t named, const StepIndex::Update& reference, const StepIndex::Update& candidate);
  double noise_of_update(const NamedTensor& tensor, const StepIndex::Update& reference,
                         const StepIndex::Update& candidate, const Difference& difference);
  void find_missing_gradients(const StepIndex& reference, const StepIndex& candidate);
  void judge_detach(const StepIndex& candidate);
  void join_final_values(const StepIndex& reference, const StepIndex& candidate);
  void check_for_drift(const StepIndex& step);
  void note_largest(const Subject& subject, double error);
  const OpInstance* writer_of(const Value& value) const;

  const RunIndex& reference_;
  const RunIndex& candidate_;
  const NamedPairs& named_;
  const CompareOptions& options_;
  FlowMemory& memory_;
  Comparison& result_;
  std::vector<TensorRow>* rows_;
  std::unordered_set<std::string_view> reference_sources_;

  std::vector<State> states_;
  std::vector<float> reference_noise_;
  std::deque<Suspect> suspects_;
  std::unordered_map<std::uint64_t, const Value*> forward_values_;  // of this step, by checksum
  std::optional<Suspect> gradient_cut_;                             // this step's first
  std::set<std::pair<StackId, StackId>> agreeing_paths_;            // of this step, by their last op and its reader
  std::vector<const Value*> inputs_;
  std::vector<const Value*> reference_inputs_;
  std::vector<const Value*> outputs_;
  std::vector<const Value*> reference_outputs_;

  std::uint64_t step_ = 0;
  std::uint64_t reference_step_ = 0;
  double scale_ = 1;
  std::uint32_t scale_left_in_ = 0;  // the suspect, whose effect may vanish until the scale is taken out
  bool is_adaptive_ = false;
  bool are_alike_ = true;
};

}  // namespace opscope
