#include "analysis/diagnose/overview.h"

#include <algorithm>

#include "trace/excerpt.h"
#include "trace/leaps.h"

namespace opscope {
namespace {

// Enough for every law of training.
constexpr std::uint64_t kStepsInARow = 10;

void add_step(Excerpt& excerpt, const Survey& survey, std::uint64_t step, std::uint64_t steps_before) {
  const auto [first, end] = survey.stretches_of({step, step + 1});
  if (first == end) return;
  excerpt.add_before(first, steps_before);
  excerpt.add(first, end + 1);
}

// A spike is explained from the three updates before it, and each of those from the eight steps before that.
void add_leaps(Excerpt& excerpt, const Survey& survey, std::uint64_t last_step) {
  constexpr std::size_t kMostLeaps = 8;
  constexpr std::uint64_t kStepsBefore = 13;
  constexpr std::uint64_t kStepsOfOneLeap = 4;
  LeapDetector detector;
  std::size_t leaps = 0;
  std::uint64_t calm_from = 0;
  for (const StepSummary& summary : read_summaries(survey.folder().path).steps) {
    if (summary.step > last_step || leaps == kMostLeaps) return;
    if (!detector.add(summary) || summary.step < survey.stretches().front().steps.first) continue;
    add_step(excerpt, survey, summary.step, kStepsBefore);
    if (summary.step < calm_from) continue;
    calm_from = summary.step + kStepsOfOneLeap;
    ++leaps;
  }
}

// A fault that begins late most often begins with a line that has not run before, such as the first validation.
void add_samples(Excerpt& excerpt, const Survey& survey, std::size_t end) {
  constexpr std::size_t kFewestNewLines = 4;
  constexpr std::size_t kSpread = 6;
  const auto has_room = [&] { return excerpt.bytes() < survey.limit() / 2; };
  std::size_t new_lines = 0;
  for (std::size_t i = 0; i < end && (new_lines < kFewestNewLines || has_room()); ++i) {
    if (!survey.stretches()[i].has(kHasNewLine)) continue;
    new_lines += excerpt.has(i) ? 0 : 1;
    excerpt.add_before(i, 1);
    excerpt.add_from(i, 4);
  }
  for (std::size_t i = 1; i <= kSpread && has_room(); ++i) excerpt.add_from(end * i / (kSpread + 1), 3);
}

}  // namespace

Trace read_overview(const Survey& survey, std::span<const Finding> findings, std::span<const std::uint64_t> steps) {
  const std::size_t count = survey.stretches().size();
  Excerpt excerpt(survey);
  excerpt.add_from(0, kStepsInARow, survey.window_bytes());
  excerpt.add_from(survey.first_with(kHasLoss).value_or(0), kStepsInARow);
  excerpt.add_before(count, 2);
  for (const auto stretch : {survey.last_with(kHasLoss), survey.last_with(kHasBackwardFailure)}) {
    if (stretch) excerpt.add_before(*stretch + 1, 2);
  }
  for (const auto stretch :
       {survey.last_with(kHasStall), survey.first_with(kHasUnchecked), survey.first_with(kHasUncheckedEnd)})
    excerpt.add(stretch);
  for (const std::uint64_t step : steps) add_step(excerpt, survey, step, 1);

  // What follows a harmful NaN is its consequence.
  std::uint64_t last_step = survey.stretches().back().steps.end;
  if (const auto nan = std::ranges::find(findings, FindingKind::kNonFinite, &Finding::kind); nan != findings.end()) {
    last_step = nan->as<HarmfulNonFinite>().damage_step;
    add_step(excerpt, survey, nan->op.step, 1);
    add_step(excerpt, survey, last_step, 1);
  }
  const std::size_t end = std::max<std::size_t>(survey.stretches_of({0, last_step + 1}).second, 1);
  excerpt.add_before(end, kStepsInARow, survey.window_bytes());
  add_leaps(excerpt, survey, last_step);
  add_samples(excerpt, survey, end);
  Origins origins(survey, Origins::Depth::kBirths);
  return excerpt.read(origins, end - 1);
}

Warning excerpt_warning(const Trace& trace) {
  Warning warning{.kind = WarningKind::kExcerpt, .rank = trace.rank};
  for (const StepRange steps : trace.excerpt) warning.counts.insert(warning.counts.end(), {steps.first, steps.end});
  return warning;
}

}  // namespace opscope
