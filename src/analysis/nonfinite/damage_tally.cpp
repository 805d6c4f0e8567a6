#include "analysis/nonfinite/damage_tally.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "analysis/nonfinite/story.h"

namespace opscope {
namespace {

constexpr std::size_t kMostFindings = 5;

std::pair<FrameId, Phase> line_key(const Trace& trace, const Birth& birth) {
  return birth.op == nullptr ? std::pair{FrameId{0}, Phase::kInput}
                             : std::pair{line_of(trace, *birth.op), birth.op->phase};
}

Harmlessness plain_reason(const Birth& birth) {
  if (birth.provenance == Provenance::kUninitialized) return Harmlessness::kUninitialized;
  return birth.provenance >= Provenance::kNanConstant ? Harmlessness::kDeliberate : Harmlessness::kAbsorbed;
}

// The NaNs that the program has read as numbers, or that lie in a result which no op reads.
std::vector<const Birth*> unfollowed_nans(const Lineage& lineage, StepRange window) {
  const Trace& trace = lineage.trace();
  std::vector<const Birth*> births;
  std::map<StorageId, const Birth*> unread;
  const auto nan_in = [&](const Value* value) {
    const Link* const link = value != nullptr ? lineage.link(*value, NonFiniteKind::kNan) : nullptr;
    return link != nullptr && link->birth->provenance == Provenance::kComputed ? link->birth : nullptr;
  };
  for (const Op& op : lineage.births().empty() ? std::span<const Op>() : trace.ops) {
    for (const Value* input : lineage.inputs_of(op, 0)) {
      unread.erase(input->storage);
      if (lineage.trace().meaning(op).reads_number() && nan_in(input) != nullptr) births.push_back(nan_in(input));
    }
    const Value* const result = op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
    if (result == nullptr || result->origin != Origin::kComputed) continue;
    unread.erase(result->storage);
    if (op.phase != Phase::kBackward && nan_in(result) != nullptr) unread[result->storage] = nan_in(result);
  }
  for (const auto& [storage, birth] : unread) {
    // What reads an earlier one may lie between two windows.
    if (birth->step >= window.first) births.push_back(birth);
  }
  std::ranges::sort(births, {}, &Birth::step);
  return births;
}

// The gradient of a tensor subclass is known only through an optimizer, whose parameters Python can unwrap.
bool may_hide_in_subclass(const Lineage& lineage) {
  const Trace& trace = lineage.trace();
  const auto is_wrapped = [&](const Mark& mark) {
    const Value* const value = trace.find_value(mark.value);
    return value != nullptr && mark.kind != MarkKind::kSeed && trace.text(trace.layout(*value).special) == "subclass";
  };
  return trace.parameter_states.empty() &&
         std::ranges::count(lineage.births(), Provenance::kComputed, &Birth::provenance) != 0 &&
         std::ranges::any_of(trace.marks, is_wrapped);
}

}  // namespace

void DamageTally::add(const Lineage& lineage, const DamageReport& report, const DamageWindow& window) {
  add_findings(lineage, report);
  add_sent(lineage, report, window.steps);
  add_harmless(lineage, report, window.steps);
  state_is_lost_ |= report.state_is_lost;
  may_hide_in_subclass_ |= may_hide_in_subclass(lineage);
}

void DamageTally::add_findings(const Lineage& lineage, const DamageReport& report) {
  for (const Damage& damage : report.damage) {
    // A long step lies in several windows.
    if (std::exchange(last_damage_step_, damage.step) == damage.step) continue;
    steps_.end = std::min(steps_.end, damage.culprit.step);
    const auto [entry, is_new] =
        harmful_lines_.try_emplace(line_key(lineage.trace(), damage.culprit), harmful_lines_.size());
    if (entry->second >= kMostFindings) continue;
    if (is_new) {
      findings_.push_back(make_finding(lineage, damage));
    } else {
      findings_[entry->second].as<HarmfulNonFinite>().steps.push_back(damage.step);
    }
  }
}

void DamageTally::add_sent(const Lineage& lineage, const DamageReport& report, StepRange window) {
  constexpr std::size_t kMostStories = 16;
  const Trace& trace = lineage.trace();
  std::set<const Value*> cured;
  for (const Excused& excused : report.excused) {
    if (excused.reason == Harmlessness::kLossScale) cured.insert(excused.birth.value);
  }
  std::map<const Value*, std::shared_ptr<const Finding>> stories;
  for (const Op& op : lineage.births().empty() ? std::span<const Op>() : trace.ops) {
    if (trace.kind(op) != OpKind::kCollective || !window.contains(op.step)) continue;
    for (const Value* input : lineage.inputs_of(op, 0)) {
      const auto damage = as_damage(lineage, DamageKind::kOutput, op.step, input);
      if (!damage || (damage->culprit.op != nullptr && trace.kind(*damage->culprit.op) == OpKind::kCollective))
        continue;
      const Value* const born = damage->culprit.value;
      if (!cured.contains(born) && !stories.contains(born)) {
        if (stories_ == kMostStories) continue;
        ++stories_;
        stories[born] = std::make_shared<const Finding>(make_finding(lineage, *damage));
      }
      sent_.push_back({collective_of(trace, op), op.step, cured.contains(born) ? nullptr : stories[born]});
      break;
    }
  }
}

void DamageTally::add_harmless(const Lineage& lineage, const DamageReport& report, StepRange window) {
  const Trace& trace = lineage.trace();
  const auto add = [&](const Birth& birth, Harmlessness reason) {
    if (birth.op == nullptr || !steps_.contains(birth.step) || birth.step >= window.end ||
        trace.is_opaque(*birth.value))
      return;
    const auto [entry, is_new] = harmless_.try_emplace({line_key(trace, birth), reason});
    Harmless& harmless = entry->second;
    if (is_new) harmless = {reason, birth.nonfinite_kind == NonFiniteKind::kNan, locate(trace, birth)};
    if (is_new || harmless.steps.back() < birth.step) harmless.steps.push_back(birth.step);
  };
  for (const Excused& excused : report.excused) add(excused.birth, excused.reason);
  for (const Birth* birth : unfollowed_nans(lineage, window)) add(*birth, Harmlessness::kUnfollowed);
  for (const Birth& birth : lineage.births()) {
    if (window.contains(birth.step)) add(birth, plain_reason(birth));
  }
}

std::vector<OpId> DamageTally::first_harmless_ops() const {
  std::vector<OpId> ops;
  ops.reserve(harmless_.size());
  for (const auto& [key, harmless] : harmless_) ops.push_back(harmless.place.id);
  return ops;
}

void DamageTally::move_into(Diagnosis& diagnosis) && {
  diagnosis.findings = std::move(findings_);
  diagnosis.sent = std::move(sent_);
  if (harmful_lines_.size() > kMostFindings)
    diagnosis.warnings.push_back({.kind = WarningKind::kMoreDamage, .counts = {harmful_lines_.size() - kMostFindings}});
  // A line is told with its most interesting reason.
  std::optional<Line> told;
  for (auto& [key, harmless] : harmless_) {
    std::erase_if(harmless.steps, [&](std::uint64_t step) { return !steps_.contains(step); });
    if (!harmless.steps.empty() && std::exchange(told, key.first) != key.first)
      diagnosis.harmless.push_back(std::move(harmless));
  }
  std::ranges::sort(diagnosis.harmless, {},
                    [](const Harmless& entry) { return std::pair(entry.reason, entry.place.id); });
  if (diagnosis.findings.empty() && may_hide_in_subclass_) {
    diagnosis.warnings.push_back({WarningKind::kSubclassGradient});
    diagnosis.is_partial = diagnosis.is_blind = true;
  }
}

}  // namespace opscope
