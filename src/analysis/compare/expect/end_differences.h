// How far two runs are apart at their ends: the losses, the model's outputs, the gradients and the parameters.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analysis/compare/comparison.h"

namespace opscope {

struct EndDifference {
  EndKind kind = EndKind::kLoss;
  Subject subject;
  double error = 0;
  bool is_judged = true;           // otherwise another end stands for it, and it only says how much rounding there is
  bool is_shown = true;            // a first loss that only sets the ratio of the others is not
  std::optional<double> expected;  // where the anchors tell it more sharply than the end's own room
};

struct StepEnds {
  std::vector<EndDifference> differences;  // in order of kind
  bool is_recorded = false;                // in both runs; of other steps only the loss is known
  bool is_skipped_once = false;            // by one run alone, to lower its loss scale
  double loss_share = 1;                   // of its terms' size, if they cancel
  std::uint64_t unmeasured = 0;            // ends that could not be held against each other
  std::uint64_t gradients = 0;             // the candidate's
  std::uint64_t paired_gradients = 0;
};

struct EndSeries {
  std::map<std::uint64_t, StepEnds> steps;
  double rounding = 0;  // of the coarsest type in use
  bool trains = false;
  bool losses_are_rescaled = false;  // by the ratio of their first step, since the runs divide the batch differently
};

struct EndExcess {
  std::uint64_t step = 0;
  EndDifference difference;
  double expected = 0;
  double expected_without_fault = 0;  // of a reading: if nothing else in its step counts as rounding
};

struct EndsJudgement {
  std::optional<EndExcess> leap;       // by more than rounding has grown until then
  std::optional<std::uint64_t> drift;  // the step from which the runs are too far apart to compare their tensors
  std::optional<EndExcess> far_apart;  // where drift alone has taken the loss or the result to another value
  std::vector<EndExcess> readings;     // of every end that was looked at, with its room
};

// docs/compare.md gives the rules.
EndsJudgement judge_ends(const EndSeries& series);

}  // namespace opscope
