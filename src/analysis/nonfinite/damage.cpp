#include "analysis/nonfinite/damage.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/selection.h"

namespace opscope {
namespace {

// A deliberate Inf is nobody's fault until it is reduced into the loss or multiplied into a gradient.
std::optional<Birth> blame_for_deliberate(const Lineage& lineage, DamageKind kind, const Value& value,
                                          NonFiniteKind nonfinite_kind) {
  const Link& link = *lineage.link(value, nonfinite_kind);
  const Value& spread = link.spread != nullptr ? *link.spread : value;
  const Op* const op = lineage.trace().find_op(spread.op);
  if (op == nullptr || (kind != DamageKind::kLoss && op->phase != Phase::kBackward)) return std::nullopt;
  return Birth{.value = &spread,
               .op = op,
               .step = op->step,
               .nonfinite_kind = nonfinite_kind,
               .deliberate_inf = link.birth,
               .first_step_here = op->step};
}

// Whether the Inf has come through a parameter or buffer that no backward pass or update had put it in.
bool was_held_from_the_start(const Lineage& lineage, const Value* value, NonFiniteKind nonfinite_kind) {
  bool is_held = false;
  while (value != nullptr) {
    const Link& link = *lineage.link(*value, nonfinite_kind);
    const Op* const op = value->origin == Origin::kComputed ? lineage.trace().find_op(value->op) : nullptr;
    const bool is_made_in_training = op != nullptr && op->phase != Phase::kForward &&
                                     (link.previous != nullptr || link.birth->provenance == Provenance::kComputed);
    is_held = !is_made_in_training && (is_held || lineage.trace().label(*value) != nullptr);
    value = link.previous;
    nonfinite_kind = link.previous_kind;
  }
  return is_held;
}

std::optional<DamageKind> kind_of_state(const Lineage& lineage, const Op& op, const Value& value) {
  const Label* const label = lineage.trace().label(value);
  if (label == nullptr || value.origin != Origin::kComputed) return std::nullopt;
  if (label->role == Role::kBuffer) {
    // Other buffers may be scratch space, but running statistics never recover.
    const bool is_statistic = lineage.trace().meaning(op).role == OpRole::kBatchNorm;
    return is_statistic ? std::optional(DamageKind::kBuffer) : std::nullopt;
  }
  // Initialisation passes through all sorts of values.
  if (op.phase == Phase::kForward) return std::nullopt;
  return label->role == Role::kParameter ? DamageKind::kParameter : DamageKind::kOptimizerState;
}

// Only a tensor's last write in a step counts, since an update may repair what it has just written.
void find_state_damage(const Lineage& lineage, std::uint64_t first_step, DamageReport& report) {
  const Trace& trace = lineage.trace();
  std::map<std::tuple<StorageId, std::uint64_t, std::uint64_t>, Damage> latest;
  std::uint64_t first_lost_step = StepRange::kOpenEnd;
  const auto close_step = [&] {
    for (const auto& [key, damage] : latest) {
      report.damage.push_back(damage);
      if (damage.kind != DamageKind::kBuffer) first_lost_step = damage.step;
    }
    latest.clear();
  };
  for (const Op& op : trace.ops) {
    if (!latest.empty() && latest.begin()->second.step != op.step) close_step();
    if (op.step > first_lost_step) return;
    if (op.step < first_step) continue;
    for (const Port& port : op.outputs) {
      const Value* const value = trace.find_value(port.value);
      const auto kind = value != nullptr ? kind_of_state(lineage, op, *value) : std::nullopt;
      if (!kind) continue;
      const std::tuple key(value->storage, value->first_byte, trace.element_count(*value));
      latest.erase(key);
      if (const auto damage = as_damage(lineage, *kind, op.step, value)) latest.emplace(key, *damage);
    }
  }
  close_step();
}

bool comes_first(const Damage& a, const Damage& b) {
  if (a.step != b.step) return a.step < b.step;
  if (a.kind != b.kind) return a.kind < b.kind;
  return is_more_suspect(a.culprit, b.culprit);
}

// Once a loss is NaN, so is much else in its step; once a parameter is, so is everything after.
void keep_root_causes(DamageReport& report) {
  std::vector<Damage> all = std::exchange(report.damage, {});
  std::ranges::stable_sort(all, comes_first);
  std::vector<Damage>& kept = report.damage;
  bool& state_is_lost = report.state_is_lost;
  for (const Damage& damage : all) {
    if (kept.empty() || kept.back().step != damage.step) {
      if (state_is_lost) break;
      kept.push_back(damage);
    }
    kept.back().damaged_parameters += damage.kind == DamageKind::kParameter ? 1 : 0;
    kept.back().step_was_skipped |= damage.step_was_skipped;
    state_is_lost |= damage.kind == DamageKind::kParameter || damage.kind == DamageKind::kOptimizerState;
    if (state_is_lost) kept.back().step_was_skipped = false;
  }
}

}  // namespace

std::optional<Damage> as_damage(const Lineage& lineage, DamageKind kind, std::uint64_t step, const Value* value) {
  if (value == nullptr || !value->digest.is_known()) return std::nullopt;
  const auto nonfinite_kind = lineage.worst_nonfinite(*value);
  if (!nonfinite_kind) return std::nullopt;
  Birth culprit = *lineage.link(*value, *nonfinite_kind)->birth;

  // A parameter may hold -Inf on purpose, and have done so since before the recording began.
  const bool is_state = kind == DamageKind::kParameter || kind == DamageKind::kOptimizerState;
  const bool was_there_before =
      is_state && *nonfinite_kind != NonFiniteKind::kNan && was_held_from_the_start(lineage, value, *nonfinite_kind);
  // Masks are -Inf or written out. A +Inf that arrives in the loss as it is was an accident after all.
  const bool is_accident =
      kind == DamageKind::kLoss && culprit.nonfinite_kind == NonFiniteKind::kPosInf && !culprit.is_constant;
  if ((culprit.provenance == Provenance::kDeliberate && !is_accident) || was_there_before) {
    const auto blamed = blame_for_deliberate(lineage, kind, *value, *nonfinite_kind);
    if (!blamed) return std::nullopt;
    culprit = *blamed;
  }
  return Damage{.kind = kind,
                .step = step,
                .value = value,
                .subject = value,
                .nonfinite_kind = *nonfinite_kind,
                .culprit = culprit};
}

DamageReport find_damage(const Lineage& lineage, const DiagnosisScope& scope, const DamageWindow& window) {
  DamageReport report;
  if (lineage.births().empty()) return report;
  find_state_damage(lineage, window.steps.first, report);
  find_training_damage(lineage, scope.progress, report);
  find_result_damage(lineage, scope.progress, report);
  std::erase_if(report.damage, [&](const Damage& damage) {
    return !scope.steps.contains(damage.step) || !window.steps.contains(damage.step) ||
           damage.value->id < window.first_value || damage.value->id > window.last_value;
  });
  keep_root_causes(report);
  return report;
}

}  // namespace opscope
