#include "plan/cost/explain.h"

#include <algorithm>

#include "plan/format.h"

namespace opscope::plan {
namespace {

TermValue value_of(CostModel& costs, const Estimate& estimate, const Term& term, int stage) {
  TermValue result{term.name, term.unit, term.meaning, term.formula, term.origin.empty() ? term.source : term.origin};
  result.is_function = !term.parameters.empty();
  if (result.is_function) {
    result.name += fmt::format("({})", joined(term.parameters, ", "));
  } else {
    result.value = costs.value(term, estimate, stage);
    if (term.expression.kind == Expression::Kind::kNumber && !term.callback) result.formula.clear();
  }
  return result;
}

// In the order of the text.
void collect_names(const Expression& expression, std::vector<const Expression*>& names) {
  if (expression.kind != Expression::Kind::kNumber) names.push_back(&expression);
  for (const Expression& argument : expression.arguments) collect_names(argument, names);
}

int usual_stage(const Estimate& estimate, const Term& term) {
  return term.unit == "bytes" || term.name.starts_with("live_") ? estimate.fullest_stage : estimate.busiest_stage;
}

void check_stage(const Estimate& estimate, int stage) {
  if (stage >= estimate.layout.pp)
    fail("there is no stage {}; stages are counted from 0 to {}", stage, estimate.layout.pp - 1);
}

// Reports name their parts more briefly than the formulas do.
std::string_view term_name(std::string_view name) {
  if (const auto* part = std::ranges::find(kMemoryParts, name, &Part::key); part != kMemoryParts.end())
    return part->term;
  if (const auto* part = std::ranges::find(kTimeParts, name, &Part::key); part != kTimeParts.end()) return part->term;
  return name;
}

}  // namespace

Explanation explain(CostModel& costs, const Estimate& estimate, std::string_view name, int stage) {
  check_stage(estimate, stage);
  const Term& term = costs.sheet().at(term_name(name), "--explain");
  if (stage < 0) stage = usual_stage(estimate, term);
  Explanation result{value_of(costs, estimate, term, stage)};
  if (estimate.layout.pp > 1 && !result.term.is_function && costs.depends_on_stage(term)) result.stage = stage;
  if (result.term.formula.empty()) return result;

  std::vector<const Expression*> names;
  collect_names(term.expression, names);
  std::size_t copied = 0;
  for (const Expression* const use : names) {
    const Term* const used = use->name == term.name ? term.replaced.get() : costs.sheet().find(use->name);
    if (used == nullptr || std::ranges::count(term.parameters, use->name) > 0) continue;
    const TermValue value = value_of(costs, estimate, *used, stage);
    if (used->source != "choice" && std::ranges::count(result.uses, value.name, &TermValue::name) == 0)
      result.uses.push_back(value);
    if (value.is_function) continue;
    result.with_values += term.formula.substr(copied, use->position - copied) + fmt::format("{:.6g}", value.value);
    copied = use->position + use->name.size();
  }
  result.with_values += term.formula.substr(copied);
  return result;
}

std::vector<TermValue> all_terms(CostModel& costs, const Estimate& estimate, int stage) {
  check_stage(estimate, stage);
  std::vector<TermValue> terms;
  for (const std::string& name : costs.sheet().names()) {
    const Term& term = *costs.sheet().find(name);
    if (term.source != "choice")
      terms.push_back(value_of(costs, estimate, term, stage < 0 ? usual_stage(estimate, term) : stage));
  }
  return terms;
}

}  // namespace opscope::plan
