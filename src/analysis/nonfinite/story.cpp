#include "analysis/nonfinite/story.h"

#include <algorithm>

#include "analysis/nonfinite/cause.h"
#include "analysis/samples/find_samples.h"

namespace opscope {
namespace {

struct Run {
  const Op* op;
  const Value* value;
  std::uint64_t ops;
};

// The computed values after the culprit's, up to the damaged one, with those of one line taken together.
std::vector<Run> runs_to(const Lineage& lineage, const Damage& damage) {
  const Trace& trace = lineage.trace();
  std::vector<Run> runs;
  NonFiniteKind nonfinite_kind = damage.nonfinite_kind;
  for (const Value* value = damage.value; value != nullptr && value != damage.culprit.value;) {
    if (const Op* op = value->origin == Origin::kComputed ? trace.find_op(value->op) : nullptr) {
      const Op* const later = runs.empty() ? nullptr : runs.back().op;
      if (later != nullptr && later->phase == op->phase && line_of(trace, *later) == line_of(trace, *op)) {
        ++runs.back().ops;
      } else {
        runs.push_back({op, value, 1});
      }
    }
    const Link& link = *lineage.link(*value, nonfinite_kind);
    value = link.previous;
    nonfinite_kind = link.previous_kind;
  }
  std::ranges::reverse(runs);
  return runs;
}

void add_path(HarmfulNonFinite& harm, const Lineage& lineage, const Damage& damage) {
  constexpr std::size_t kHopsAtEachEnd = 50;
  const auto runs = runs_to(lineage, damage);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (i >= kHopsAtEachEnd && i + kHopsAtEachEnd < runs.size()) {
      harm.omitted_ops += runs[i].ops;
      continue;
    }
    harm.path.push_back(
        {locate(lineage.trace(), *runs[i].op), summarize(lineage.trace(), *runs[i].value), runs[i].ops});
  }
}

bool scaler_was_bypassed(const Lineage& lineage, const Damage& damage) {
  return damage.damaged_parameters != 0 && damage.kind != DamageKind::kLoss &&
         lineage.is_scaled(*damage.culprit.value) && is_overflow(lineage, damage.culprit) &&
         std::ranges::any_of(lineage.trace().marks, [&](const Mark& mark) {
           return mark.kind == MarkKind::kLossScale && mark.step == damage.step;
         });
}

std::optional<Samples> samples_behind(const Lineage& lineage, const Birth& birth) {
  const Trace& trace = lineage.trace();
  const SpotKind kind = birth.nonfinite_kind == NonFiniteKind::kNan ? SpotKind::kNan : SpotKind::kInf;
  const auto has_it = [&](const Value& tensor) {
    const Link* const link = lineage.link(tensor, birth.nonfinite_kind);
    return link != nullptr && link->birth->value == birth.value;
  };
  const auto loaded = samples_loaded(trace, kind, has_it);
  return loaded ? loaded : samples_at(trace, *birth.value, kind, birth.step);
}

}  // namespace

OpPlace locate(const Trace& trace, const Birth& birth) {
  OpPlace place = birth.op != nullptr ? locate(trace, *birth.op) : OpPlace{.rank = trace.rank};
  place.step = birth.step;
  if (birth.value->origin != Origin::kComputed && birth.provenance != Provenance::kUninitialized)
    place.phase = Phase::kInput;
  return place;
}

Finding make_finding(const Lineage& lineage, const Damage& damage) {
  const Trace& trace = lineage.trace();
  const Birth& culprit = damage.culprit;
  HarmfulNonFinite harm{.is_nan = culprit.nonfinite_kind == NonFiniteKind::kNan,
                        .tensor = summarize(trace, *culprit.value),
                        .cause = explain(lineage, culprit),
                        .damage = damage.kind,
                        .damage_step = damage.step,
                        .damaged = summarize(trace, *damage.value),
                        .damaged_parameters = damage.damaged_parameters,
                        .step_was_skipped = damage.step_was_skipped,
                        .steps = {damage.step},
                        .damage_rank = trace.rank};
  OpSummary op = culprit.op != nullptr ? summarize(trace, *culprit.op, culprit.item) : OpSummary{};
  static_cast<OpPlace&>(op) = locate(trace, culprit);
  if (culprit.op == nullptr) op.step = damage.step;
  if (culprit.deliberate_inf != nullptr) harm.deliberate_inf = locate(trace, *culprit.deliberate_inf);
  const Birth* const rival = lineage.link(*damage.value, damage.nonfinite_kind)->rival;
  if (rival != nullptr && culprit.op != nullptr &&
      (line_of(trace, *rival->op) != line_of(trace, *culprit.op) ||
       (is_kernel(trace.kind(*rival->op)) && rival->op->type != culprit.op->type)))
    harm.rival = locate(trace, *rival);
  if (scaler_was_bypassed(lineage, damage)) harm.cause = {NonFiniteCause::kScalerBypassed};
  harm.damaged.name = summarize(trace, *damage.subject).name;
  harm.samples = samples_behind(lineage, culprit);
  if (harm.samples && harm.cause.kind == NonFiniteCause::kFilteredOut && !trace.skips_ops())
    harm.cause = {NonFiniteCause::kBadInput};
  add_path(harm, lineage, damage);
  return {std::move(op), std::move(harm)};
}

}  // namespace opscope
