#pragma once

#include <limits>
#include <vector>

#include "analysis/findings/diagnosis.h"
#include "analysis/nonfinite/lineage.h"

namespace opscope {

// A non-finite value where it matters.
struct Damage {
  DamageKind kind = DamageKind::kLoss;
  std::uint64_t step = 0;
  const Value* value = nullptr;
  const Value* subject = nullptr;  // what to name it after
  NonFiniteKind nonfinite_kind = NonFiniteKind::kNan;
  Birth culprit;
  std::uint64_t damaged_parameters = 0;
  bool step_was_skipped = false;
};

struct Excused {
  Harmlessness reason;
  Birth birth;
};

struct DamageReport {
  std::vector<Damage> damage;  // at most one for a step, and none after parameters or optimizer state are lost
  std::vector<Excused> excused;
  bool state_is_lost = false;
};

// The part of an excerpt that is judged. The rest only tells what came before and after.
struct DamageWindow {
  StepRange steps;
  ValueId first_value = 0;  // these two matter where it begins or ends within a step
  ValueId last_value = std::numeric_limits<ValueId>::max();
};

DamageReport find_damage(const Lineage& lineage, const DiagnosisScope& scope, const DamageWindow& window = {});

// For the finders of each kind. Nothing if the value is finite, or holds only an Inf that is meant to be there.
std::optional<Damage> as_damage(const Lineage& lineage, DamageKind kind, std::uint64_t step, const Value* value);

// gradient_damage.cpp: losses and gradients, which a loss scale or the program itself may excuse.
void find_training_damage(const Lineage& lineage, Progress progress, DamageReport& report);

// output_damage.cpp: what a model returns outside training.
void find_output_damage(const Lineage& lineage, bool trains, Progress progress, DamageReport& report);

// result_damage.cpp: that, and the losses and exceptions with which a program stops itself.
void find_result_damage(const Lineage& lineage, Progress progress, DamageReport& report);

template <class Visit>
void for_each_output(const Trace& trace, const Visit& visit) {
  for (const Op& op : trace.ops) {
    for (const Port& port : op.outputs) {
      if (const Value* value = trace.find_value(port.value)) visit(op, *value);
    }
  }
}

}  // namespace opscope
