#include "analysis/compare_runs/compare_dumps.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/compare/classify/dump_causes.h"
#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

constexpr std::size_t kMostListed = 3;

std::set<std::uint64_t> steps_of(const LoggedRun& run) {
  std::set<std::uint64_t> steps;
  for (const LoggedTensor& output : run.outputs) steps.insert(steps.end(), output.op->step);
  return steps;
}

// How many ops, other than casts and scales, have an output that is_counted(index).
std::uint64_t count_ops(const LoggedRun& run, const auto& is_counted) {
  std::uint64_t count = 0;
  const Op* last = nullptr;
  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    const Op* const op = run.outputs[i].op;
    if (op == last || run.is_glue[op->type] || !is_counted(i)) continue;
    last = op;
    ++count;
  }
  return count;
}

void add_overlap(const DumpPairs& pairs, Comparison& result) {
  const auto theirs = steps_of(pairs.reference);
  const auto ours = steps_of(pairs.candidate);
  const auto count_in = [](const LoggedRun& run, const std::set<std::uint64_t>& steps) {
    return count_ops(run, [&](std::size_t i) { return steps.contains(run.outputs[i].op->step); });
  };
  result.steps =
      static_cast<std::uint64_t>(std::ranges::count_if(ours, [&](auto step) { return theirs.contains(step); }));
  result.reference_ops = count_in(pairs.reference, ours);
  result.candidate_ops = count_in(pairs.candidate, theirs);
  result.paired_ops = std::min(result.reference_ops,
                               count_ops(pairs.candidate, [&](std::size_t i) { return pairs.partners[i].is_certain; }));
  if (result.steps != std::max(theirs.size(), ours.size()))
    result.warnings.push_back(
        {.kind = WarningKind::kDumpStepsDiffer, .counts = {theirs.size(), ours.size(), result.steps}});
}

void add_findings(const DumpPairs& pairs, const DumpErrors& errors, const DumpBlame& blame, Comparison& result) {
  for (std::size_t i = 0; i < std::min(kMostListed, blame.excused.size()); ++i)
    result.harmless.push_back(make_dump_finding(pairs, errors, blame.excused[i]));
  if (!blame.culprit) return;
  auto& finding = result.findings.emplace_back(make_dump_finding(pairs, errors, *blame.culprit)).as<Divergence>();
  finding.consequence_count = blame.consequences.size();
  for (std::size_t i = 0; i < std::min(kMostListed, blame.consequences.size()); ++i)
    finding.consequences.push_back(consequence_in(pairs, errors, blame.consequences[i]));
}

std::optional<Consequence> worst_gradient(const DumpPairs& pairs, const DumpErrors& errors) {
  std::optional<std::size_t> worst;
  for (std::size_t i = 0; i < pairs.partners.size(); ++i) {
    const bool counts = pairs.partners[i].is_certain && !errors.outputs[i].may_be_cancellation &&
                        pairs.candidate.outputs[i].op->phase == Phase::kBackward;
    if (counts && (!worst || errors.outputs[i].error > errors.outputs[*worst].error)) worst = i;
  }
  return worst ? std::optional(consequence_in(pairs, errors, *worst)) : std::nullopt;
}

// The reference's outputs that have no partner stand where they ran.
std::vector<TensorRow> rows_of(const DumpPairs& pairs, const DumpErrors& errors, const DumpBlame& blame) {
  const std::vector<LoggedTensor>& theirs = pairs.reference.outputs;
  const auto position = [&](const LoggedTensor* output) { return static_cast<std::size_t>(output - theirs.data()); };
  std::vector<bool> is_paired(theirs.size());
  for (const DumpPairs::Partner& partner : pairs.partners) {
    if (partner.output != nullptr) is_paired[position(partner.output)] = true;
  }
  std::vector<TensorRow> rows;
  rows.reserve(pairs.partners.size() + static_cast<std::size_t>(std::count(is_paired.begin(), is_paired.end(), false)));
  std::size_t next = 0;
  const auto add_theirs_up_to = [&](std::size_t end) {
    for (; next < end; ++next) {
      if (!is_paired[next]) rows.push_back({.reference = {theirs[next].op, theirs[next].value}});
    }
  };
  for (std::size_t i = 0; i < pairs.partners.size(); ++i) {
    const LoggedTensor& own = pairs.candidate.outputs[i];
    TensorRow row{.candidate = {own.op, own.value}, .is_finding = blame.culprit && blame.culprit->output == i};
    if (const LoggedTensor* const partner = pairs.partners[i].output) {
      add_theirs_up_to(position(partner));
      row.reference = {partner->op, partner->value};
      row.scale = static_cast<float>(errors.outputs[i].scale);
      row.error = static_cast<float>(errors.outputs[i].error);
      row.expected = static_cast<float>(errors.outputs[i].allowed);
    }
    rows.push_back(row);
  }
  add_theirs_up_to(theirs.size());
  return rows;
}

}  // namespace

Comparison compare_dumps(const std::shared_ptr<const Trace>& reference, const std::shared_ptr<const Trace>& candidate,
                         const std::string& name, const CompareOptions& options) {
  const LoggedRun theirs(*reference);
  const LoggedRun ours(*candidate);
  const DumpPairs pairs = pair_dumps(theirs, ours);
  const DumpErrors errors = follow_dump_errors(pairs, options);
  const DumpBlame blame = blame_dump(pairs, errors, options);

  Comparison result{.warnings = {Warning{WarningKind::kOnlyStatistics}},
                    .largest = worst_gradient(pairs, errors),
                    .loss_scales = errors.loss_scales};
  merge_into(result.warnings, reader_warnings(reference->warnings));
  merge_into(result.warnings, reader_warnings(candidate->warnings));
  if (blame.cut_short) result.warnings.push_back(*blame.cut_short);
  add_findings(pairs, errors, blame, result);
  add_overlap(pairs, result);
  const auto all_ops = static_cast<double>(std::max(result.reference_ops, result.candidate_ops));
  const bool is_covered = static_cast<double>(result.paired_ops) > kPairedShareOfDump * all_ops;
  if (!is_covered) result.warnings.push_back({WarningKind::kFewOpsPaired});
  result.verdict = blame.culprit                    ? Verdict::kDiverges
                   : blame.cut_short || !is_covered ? Verdict::kInconclusive
                                                    : Verdict::kWithinRounding;
  if (options.keeps_rows()) result.ranks.push_back({name, reference, candidate, rows_of(pairs, errors, blame)});
  return result;
}

}  // namespace opscope
