#pragma once

#include "analysis/compare/align/step_pair.h"
#include "analysis/compare/blame/quantization.h"
#include "analysis/compare/blame/stretch.h"
#include "analysis/compare/blame/suspect.h"
#include "analysis/compare/expect/end_differences.h"

namespace opscope {

// One step's forward passes, paired by content and followed from anchor to anchor.
class ForwardPasses {
 public:
  ForwardPasses(const StepPair& step, double hidden_rounding);
  ForwardPasses(const ForwardPasses&) = delete;
  ForwardPasses& operator=(const ForwardPasses&) = delete;

  static bool have_rows(const StepPair& step);

  // What stands for rounding if one run alone is quantized, and otherwise 0.
  double quantization_noise() const { return quantization_.typical > rounding_ ? quantization_.typical : 0; }

  std::optional<Suspect> explain() const;

  // Whether the same tokens stand in other places, so that ops of the same shape are no pair.
  bool moves_tokens() const { return !anchors_.tokens().is_in_place && anchors_.tokens().counts.paired != 0; }

  bool has_output() const { return flow_.worst_end().has_value(); }  // that could be measured
  void add_outputs(StepEnds& ends, bool are_alike, bool are_judged) const;

  // False if training has shown that what differs in the outputs counts for nothing.
  bool matters(const StepEnds& ends) const;

  // Whether the stretch has only ops with a partner, which are right in both runs whatever they do to an error.
  bool is_stretch_shared() const;

  // Whether one of the op's results is an anchor that agrees.
  bool agrees(const Op& op) const;

  // Gives a counterpart to the rows of the table that have none.
  void add_to(std::span<TensorRow> rows) const;

  ForwardPass summary(const Finding* finding) const;

 private:
  TokenProfile token_profile(ActivationId id) const;

  std::uint64_t step_;
  Activations reference_;
  Activations candidate_;
  Anchors anchors_;
  double rounding_;
  Quantization quantization_;
  AnchorFlow flow_;
};

}  // namespace opscope
