// Follows the error from anchor to anchor, and finds the first stretch between two whose excess reaches an end.
#pragma once

#include "analysis/compare/align/anchors.h"
#include "analysis/compare/align/step_pair.h"

namespace opscope {

struct OpStretch {
  ActivationId last = 0;               // the first anchor that is further off than expected
  std::vector<ActivationId> inner;     // what it is computed from since the runs last agreed, and itself, in order
  std::vector<ActivationId> agreeing;  // the anchors that those read
};

// By the candidate's named tensors: how far the updates so far have moved each from its counterpart.
using WeightNoise = std::unordered_map<std::size_t, double>;

// Empty until the step follows an update.
WeightNoise weight_noise(const StepPair& step);

class AnchorFlow {
 public:
  // `rounding` is that of the coarsest type in either forward pass.
  AnchorFlow(const Anchors& anchors, double rounding, WeightNoise weight_noise = {});

  const Anchors& anchors() const { return anchors_; }
  const std::optional<OpStretch>& stretch() const { return stretch_; }

  double allowed(ActivationId id) const { return states_[id].allowed; }
  double noise_before(ActivationId id) const { return states_[id].inflow; }
  bool is_beyond(ActivationId id) const { return anchors_[id].partner != nullptr && anchors_[id].error > allowed(id); }
  bool agrees(ActivationId id) const { return anchors_[id].partner != nullptr && !is_beyond(id); }

  // The end that is furthest off, for what was expected of it.
  std::optional<ActivationId> worst_end() const;

  // One row for each module's output: in the stretch's batch, or else at its worst.
  std::vector<ModuleError> module_errors() const;

 private:
  struct State {
    double inflow = 0;
    double noise = 0;  // the error that is nobody's fault
    double allowed = 0;
    ActivationId wrong_output = kNone;  // a module's, whose error it still has
    bool follows_choice = false;        // which rounding may have swayed, as that of an expert
    bool is_unjudged = false;           // it follows one, is far off, and has too few tokens to tell why
    bool amplifies = false;             // since the last anchor
  };

  State inflow_of(const Activation& activation) const;
  void judge_anchor(ActivationId id);
  bool is_added_to_stream(ActivationId id) const;
  OpStretch stretch_before(ActivationId shown) const;
  OpStretch stretch_ending_with(ActivationId last) const;
  void move_to_steepest(ActivationId last);
  std::set<std::uint32_t> wrong_tokens(ActivationId id) const;
  bool has_seen(ActivationId id, const std::set<std::uint32_t>& tokens) const;
  std::vector<ActivationId> unsettled_ancestors(ActivationId id) const;

  const Anchors& anchors_;
  double rounding_;
  WeightNoise weight_noise_;
  std::vector<State> states_;
  std::optional<OpStretch> stretch_;
};

// Of the coarsest type in which either forward pass computes.
double rounding_of_passes(const Activations& reference, const Activations& candidate);

}  // namespace opscope
