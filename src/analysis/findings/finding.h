// What any analysis finds: a place, and the evidence of one kind of fault. report/findings/ has the words.
#pragma once

#include <variant>

#include "analysis/findings/broken_law.h"
#include "analysis/findings/divergence.h"
#include "analysis/findings/gradient_flow.h"
#include "analysis/findings/memory.h"
#include "analysis/findings/nonfinite.h"
#include "analysis/findings/process.h"
#include "analysis/summary.h"

namespace opscope {

struct Finding {
  OpSummary op;  // to blame; without a name where only the step or the stack is known
  std::variant<HarmfulNonFinite, MissedCollective, Crash, BackwardError, NoGradient, BrokenLaw, Divergence, Leak,
               OutOfMemory>
      evidence;

  FindingKind kind() const {
    return std::visit([](const auto& own) { return own.kKind; }, evidence);
  }

  // For a finding that is known to be of this kind.
  template <class Evidence>
  Evidence& as() {
    return std::get<Evidence>(evidence);
  }
  template <class Evidence>
  const Evidence& as() const {
    return std::get<Evidence>(evidence);
  }
};

}  // namespace opscope
