#include "analysis/nonfinite/diagnose.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "analysis/flow/gradient_flow.h"
#include "analysis/nonfinite/damage.h"
#include "analysis/nonfinite/story.h"
#include "analysis/unchecked.h"

namespace opscope {
namespace {

// The layers of a model share their source lines, and one faulty line is one finding.
std::pair<FrameId, Phase> line_key(const Trace& trace, const Birth& birth) {
  return birth.op == nullptr ? std::pair{FrameId{0}, Phase::kInput}
                             : std::pair{line_of(trace, *birth.op), birth.op->phase};
}

void add_findings(const Lineage& lineage, const DamageReport& report, Diagnosis& diagnosis) {
  constexpr std::size_t kMostFindings = 5;
  std::map<std::pair<FrameId, Phase>, std::size_t> index;
  for (const Damage& damage : report.damage) {
    const auto [entry, is_new] = index.try_emplace(line_key(lineage.trace(), damage.culprit), index.size());
    if (entry->second >= kMostFindings) continue;
    if (is_new) {
      diagnosis.findings.push_back(make_finding(lineage, damage));
    } else {
      diagnosis.findings[entry->second].as<HarmfulNonFinite>().steps.push_back(damage.step);
    }
  }
  if (index.size() > kMostFindings) {
    diagnosis.warnings.push_back({.kind = WarningKind::kMoreDamage, .counts = {index.size() - kMostFindings}});
  }
}

void add_sent_nonfinite(const Lineage& lineage, const DamageReport& report, Diagnosis& diagnosis) {
  constexpr std::size_t kMostStories = 16;
  const Trace& trace = lineage.trace();
  std::set<const Value*> cured;
  for (const Excused& excused : report.excused) {
    if (excused.reason == Harmlessness::kLossScale) cured.insert(excused.birth.value);
  }
  std::map<const Value*, std::shared_ptr<const Finding>> stories;
  for (const Op& op : lineage.births().empty() ? std::span<const Op>() : trace.ops) {
    if (trace.kind(op) != OpKind::kCollective) continue;
    for (const Value* input : lineage.inputs_of(op, 0)) {
      const auto damage = as_damage(lineage, DamageKind::kOutput, op.step, input);
      if (!damage || (damage->culprit.op != nullptr && trace.kind(*damage->culprit.op) == OpKind::kCollective))
        continue;
      const Value* const born = damage->culprit.value;
      if (!cured.contains(born) && !stories.contains(born)) {
        if (stories.size() == kMostStories) continue;
        stories[born] = std::make_shared<const Finding>(make_finding(lineage, *damage));
      }
      diagnosis.sent.push_back({collective_of(trace, op), op.step, cured.contains(born) ? nullptr : stories[born]});
      break;
    }
  }
}

Harmlessness plain_reason(const Birth& birth) {
  if (birth.provenance == Provenance::kUninitialized) return Harmlessness::kUninitialized;
  return birth.provenance >= Provenance::kNanConstant ? Harmlessness::kDeliberate : Harmlessness::kAbsorbed;
}

// The NaNs that the program has read as numbers, or that lie in a result which no op reads.
std::vector<const Birth*> unfollowed_nans(const Lineage& lineage) {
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
  for (const auto& [storage, birth] : unread) births.push_back(birth);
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

void add_harmless(const Lineage& lineage, const DamageReport& report, StepRange steps, Diagnosis& diagnosis) {
  const Trace& trace = lineage.trace();
  // From the first damage on, cause and consequence cannot be told apart.
  for (const Damage& damage : report.damage) steps.end = std::min(steps.end, damage.culprit.step);

  std::map<std::pair<FrameId, Phase>, Harmless> lines;
  const auto add = [&](const Birth& birth, Harmlessness reason) {
    if (birth.op == nullptr || !steps.contains(birth.step) || trace.is_opaque(*birth.value)) return;
    const auto [entry, is_new] = lines.try_emplace(line_key(trace, birth));
    Harmless& harmless = entry->second;
    if (is_new || reason < harmless.reason)
      harmless = {reason, birth.nonfinite_kind == NonFiniteKind::kNan, locate(trace, birth)};
    if (reason == harmless.reason && (harmless.steps.empty() || harmless.steps.back() < birth.step)) {
      harmless.steps.push_back(birth.step);
    }
  };
  for (const Excused& excused : report.excused) add(excused.birth, excused.reason);
  for (const Birth* birth : unfollowed_nans(lineage)) add(*birth, Harmlessness::kUnfollowed);
  for (const Birth& birth : lineage.births()) add(birth, plain_reason(birth));
  for (auto& [key, harmless] : lines) diagnosis.harmless.push_back(std::move(harmless));
  std::ranges::sort(diagnosis.harmless, {},
                    [](const Harmless& entry) { return std::pair(entry.reason, entry.place.id); });
}

void add_blind_spots(const Trace& trace, const DiagnosisScope& scope, Diagnosis& diagnosis) {
  Warnings& warnings = diagnosis.warnings = reader_warnings(trace.warnings);
  if (!trace.ending && scope.progress == Progress::kOver) {
    warnings.push_back({.kind = WarningKind::kNoEnd, .rank = trace.rank, .end = scope.end});
  } else if (trace.ending && trace.ending->outcome == Outcome::kRecorderFailed) {
    warnings.push_back(
        {.kind = WarningKind::kStoppedEarly, .rank = trace.rank, .text = std::string(trace.ending->message)});
  }
  if ((trace.skips_steps() && !trace.is_watched() && !trace.is_replay()) || trace.skips_ops()) {
    warnings.push_back({.kind = trace.skips_ops() ? WarningKind::kOpsFiltered : WarningKind::kFiltered,
                        .text = std::string(trace.filters())});
  }
  if (const auto limit = trace.property("dropped_steps"); !limit.empty())
    warnings.push_back({.kind = WarningKind::kStepsDropped, .text = std::string(limit)});
  const UncheckedTensors unchecked = find_unchecked(trace);
  std::ranges::copy(unchecked.warnings, std::back_inserter(diagnosis.warnings));
  diagnosis.is_blind = unchecked.hides_result;
  diagnosis.is_partial = !diagnosis.warnings.empty();
}

}  // namespace

Diagnosis diagnose_trace(const Trace& trace, const DiagnosisScope& scope) {
  std::set<std::uint64_t> finished_steps;
  for (const StepEnd& end : trace.step_ends) {
    if (scope.steps.contains(end.step)) finished_steps.insert(end.step);
  }
  const auto ops = std::ranges::count_if(trace.ops, [&](const Op& op) { return scope.steps.contains(op.step); });
  Diagnosis diagnosis{.processes = 1, .steps = finished_steps.size(), .ops = static_cast<std::uint64_t>(ops)};
  add_blind_spots(trace, scope, diagnosis);
  const Lineage lineage(trace);
  const DamageReport report = find_damage(lineage, scope);
  add_findings(lineage, report, diagnosis);
  add_sent_nonfinite(lineage, report, diagnosis);
  add_harmless(lineage, report, scope.steps, diagnosis);
  if (diagnosis.findings.empty() && may_hide_in_subclass(lineage)) {
    diagnosis.warnings.push_back({WarningKind::kSubclassGradient});
    diagnosis.is_partial = diagnosis.is_blind = true;
  }
  if (scope.progress == Progress::kRunning) return diagnosis;
  GradientFlow flow = check_gradient_flow(trace, scope.steps);
  std::ranges::move(flow.findings, std::back_inserter(diagnosis.findings));
  diagnosis.suspicions = std::move(flow.suspicions);
  diagnosis.idle = std::move(flow.idle);
  return diagnosis;
}

}  // namespace opscope
