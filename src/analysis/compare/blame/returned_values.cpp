#include "analysis/compare/blame/returned_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/measure/difference.h"
#include "trace/digest_codec.h"

namespace opscope {
namespace {

struct ReturnedPair {
  const Returned* theirs = nullptr;
  const Returned* ours = nullptr;

  std::optional<Difference> measure() const {
    if (theirs == nullptr || ours == nullptr || !std::ranges::equal(theirs->shape, ours->shape)) return std::nullopt;
    return measure_digests(decode_digest(theirs->digest), theirs->dtype, decode_digest(ours->digest), ours->dtype);
  }
};

std::string form_of(const Returned* value) {
  if (value == nullptr) return "nothing";
  return fmt::format("{}[{}]", traits(value->dtype).name, fmt::join(value->shape, ", "));
}

// Where nothing says what a program returns, its last tensors are taken for that.
bool is_guessed(const Subject& subject) {
  return subject.kind == Subject::kFinalResult || subject.kind == Subject::kAnyResult;
}

double room_of_returned(const Comparison& comparison, double own_rounding) {
  double noise = 0;
  for (const auto& [kind, reading] : comparison.ends.readings) {
    if (!is_guessed(reading.difference.subject)) noise = std::max(noise, reading.difference.error);
  }
  const auto ops = static_cast<double>(std::max(comparison.reference_ops, comparison.candidate_ops));
  const double rounding = std::max(comparison.ends.rounding * std::sqrt(ops), own_rounding);
  return std::clamp(allowed_error(noise, rounding, ErrorClass::kAmplifying), kAnchorFloor, kUsualCeiling);
}

// A last tensor that is far further off than anything that was returned, such as its transpose, was a wrong guess.
void drop_wrong_guesses(const EndReading& worst, Comparison& comparison) {
  const auto is_wrong = [&](const Consequence& end) {
    return is_guessed(end.subject) && end.error > std::max(kLeapMargin * worst.difference.error, worst.expected);
  };
  const auto rests_on_them = [&](const Finding& finding) {
    const auto& consequences = finding.as<Divergence>().consequences;
    return !consequences.empty() && std::ranges::all_of(consequences, is_wrong);
  };
  Ends& ends = comparison.ends;
  std::erase_if(comparison.findings, rests_on_them);
  if (ends.finding && rests_on_them(*ends.finding)) ends.finding.reset();
  if (ends.far_apart && is_wrong(*ends.far_apart)) ends.far_apart.reset();
  EndReading& shown = ends.readings.try_emplace(EndKind::kOutput, worst).first->second;
  if (!is_guessed(shown.difference.subject)) return;
  if (is_wrong(shown.difference)) ends.drift.reset();
  shown = worst;
}

}  // namespace

bool judge_returned_values(const Trace& reference, const Trace& candidate, bool exact, bool trains,
                           Comparison& comparison) {
  std::map<std::string_view, ReturnedPair> by_name;
  for (const Returned& value : reference.returned) by_name[value.name].theirs = &value;
  for (const Returned& value : candidate.returned) by_name[value.name].ours = &value;
  by_name.erase("");  // it stands for nothing
  Ends& ends = comparison.ends;
  const std::uint64_t step = ends.steps.empty() ? 0 : ends.steps.back();
  EndReading worst;
  worst.difference.subject.kind = Subject::kFinalResult;
  worst.difference.step = step;
  worst.expected = room_of_returned(comparison, 0);
  std::uint64_t unmeasured = 0;
  bool are_identical = true;
  for (const auto& [name, pair] : by_name) {
    const auto difference = pair.measure();
    are_identical &= difference && difference->is_identical;
    const bool has_size = difference && !difference->is_discrete;
    const double room = has_size && !exact ? room_of_returned(comparison, difference->rounding) : 0;
    if (difference && (exact ? difference->is_identical : difference->error <= room)) {
      // A mask of the type's lowest number hides the others, and some types have no digest.
      unmeasured += difference->is_partial || pair.ours->dtype == DType::kOther ? 1 : 0;
      if (difference->error > worst.difference.error)
        std::tie(worst.difference.error, worst.expected) = std::pair(difference->error, room);
      continue;
    }
    Divergence divergence{.cause = DivergenceCause::kOtherResult,
                          .error = has_size ? difference->error : 0,
                          .expected = room,
                          .contrasts = {{"the value", form_of(pair.theirs), form_of(pair.ours)}},
                          .name = std::string(name)};
    drop_equal(divergence.contrasts);
    if (comparison.findings.empty() && !ends.finding && !(trains && ends.drift))
      comparison.findings.push_back({{{.step = step}}, std::move(divergence)});
    return false;
  }
  const bool is_all_there_is = !trains && comparison.steps <= 1 && unmeasured == 0;
  if (is_all_there_is && !exact) drop_wrong_guesses(worst, comparison);
  ends.measured += by_name.size() - unmeasured;
  ends.unmeasured = is_all_there_is ? 0 : ends.unmeasured + unmeasured;
  return are_identical;
}

}  // namespace opscope
