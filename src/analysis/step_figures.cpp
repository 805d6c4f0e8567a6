#include "analysis/step_figures.h"

#include <cmath>
#include <limits>
#include <map>

#include "trace/trace.h"

namespace opscope {
namespace {

struct StepMarks {
  using Squares = std::map<std::pair<StorageId, std::uint64_t>, long double>;  // of each leaf's last gradient

  std::optional<double> loss;
  double scale = 1;
  Squares of_parameters;
  Squares of_other_leaves;  // count only in a program without modules or optimizers
};

// A digest's figures are those of the finite elements alone.
double with_flaws(const Digest& digest, double figure) {
  if (digest.nan != 0) return std::numeric_limits<double>::quiet_NaN();
  if (digest.nonfinite() == 0) return figure;
  return (digest.pos_inf != 0 ? 1 : -1) * std::numeric_limits<double>::infinity();
}

void add_mark(const Trace& trace, const Mark& mark, StepMarks& step) {
  const Value* const value = trace.find_value(mark.value);
  const auto digest = value == nullptr ? std::nullopt : trace.digest(*value);
  if (!digest) return;
  if (mark.kind == MarkKind::kLossScale && digest->max > 0) step.scale = digest->max;
  if (mark.kind == MarkKind::kLoss && digest->count == 1) {
    step.loss = step.loss.value_or(0) + with_flaws(*digest, digest->mean);
  }
  if (const Value* leaf = mark.kind == MarkKind::kGradient ? trace.find_value(mark.subject) : nullptr) {
    const long double norm = with_flaws(*digest, static_cast<double>(digest->l2()));
    auto& squares = trace.label(*leaf) != nullptr ? step.of_parameters : step.of_other_leaves;
    squares[{leaf->storage, leaf->first_byte}] = norm * norm;
  }
}

}  // namespace

std::vector<StepFigures> step_figures(const Trace& trace) {
  std::map<std::uint64_t, StepMarks> steps;
  for (const Mark& mark : trace.marks) add_mark(trace, mark, steps[mark.step]);
  std::vector<StepFigures> all;
  for (const auto& [step, marks] : steps) {
    StepFigures figures{step};
    if (marks.loss) figures.loss = *marks.loss / marks.scale;
    const StepMarks::Squares& squares = marks.of_parameters.empty() ? marks.of_other_leaves : marks.of_parameters;
    long double sum = 0;
    for (const auto& [leaf, square] : squares) sum += square;
    if (!squares.empty()) figures.gradient_norm = static_cast<double>(std::sqrt(sum)) / marks.scale;
    if (figures.loss || figures.gradient_norm) all.push_back(figures);
  }
  return all;
}

}  // namespace opscope
