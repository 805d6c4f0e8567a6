#include "api/compare_accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/statistics/compare_statistics.h"
#include "api/comparison_table.h"
#include "api/runs.h"
#include "base/error.h"
#include "report/text.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

std::shared_ptr<const Trace> read_part(const RunPart* part, bool with_tensors) {
  if (part == nullptr) return std::make_shared<const Trace>();
  auto trace = std::make_shared<const Trace>(part->read({}));
  if (with_tensors) {
    throw Error(fmt::format("dump_all_tensors=True needs saved tensors, and {} holds only their statistics",
                            trace->folder.string()));
  }
  return trace;
}

// A rank that one run lacks is compared with nothing, which lists its rows.
Comparison compare_ranks(const std::vector<RunPart>& reference, const std::vector<RunPart>& candidate,
                         const CompareOptions& options, bool with_tensors) {
  std::map<std::uint32_t, std::pair<const RunPart*, const RunPart*>> ranks;
  for (const RunPart& part : reference) ranks[part.rank].first = &part;
  for (const RunPart& part : candidate) ranks[part.rank].second = &part;
  const auto append = [](auto& whole, auto& part) { std::ranges::move(part, std::back_inserter(whole)); };
  const auto unite = [](auto& whole, const auto& part) {
    for (const auto& item : part) {
      if (std::ranges::count(whole, item) == 0) whole.push_back(item);
    }
  };
  Comparison whole;
  for (const auto& [rank, parts] : ranks) {
    const auto [left, right] = parts;
    const std::string& name = (left != nullptr ? left : right)->name;
    auto left_trace = read_part(left, with_tensors);
    Comparison part = compare_statistics(std::move(left_trace), read_part(right, with_tensors), name, options);
    if (left == nullptr || right == nullptr) whole.warnings.push_back(fmt::format("only one of the runs has {}", name));
    whole.verdict = std::max(whole.verdict, part.verdict);
    whole.steps = std::max(whole.steps, part.steps);
    whole.reference_ops += part.reference_ops;
    whole.candidate_ops += part.candidate_ops;
    whole.paired_ops += part.paired_ops;
    append(whole.findings, part.findings);
    append(whole.ranks, part.ranks);
    unite(whole.warnings, part.warnings);
    unite(whole.loss_scales, part.loss_scales);
  }
  std::ranges::stable_sort(whole.findings, {},
                           [](const Divergence& finding) { return std::pair(finding.op.step, finding.op.id); });
  return whole;
}

std::string summary_text(const Comparison& comparison) {
  std::string text = comparison.verdict == Verdict::kInconclusive ? "The comparison is inconclusive.\n"
                                                                  : "The runs' statistics are equal within rounding.\n";
  if (!comparison.findings.empty()) {
    const Divergence& finding = comparison.findings.front();
    text = fmt::format(
        "The runs diverge at {} (op {}, {}, step {}, rank {}): by {:.3g}, where rounding explains {:.3g}.\n",
        printable(finding.op.name), finding.op.id, to_string(finding.op.phase), finding.op.step, finding.op.rank,
        finding.error, finding.expected);
    text += paragraph("", finding.explanation);
    for (const Contrast& contrast : finding.contrasts) {
      text += paragraph("  ", fmt::format("{}: {} against the reference's {}", contrast.what, contrast.candidate,
                                          contrast.reference));
    }
  }
  text += fmt::format("Paired {} of the candidate's {} and the reference's {}, in {}.\n",
                      with_commas(comparison.paired_ops), counted(comparison.candidate_ops, "op"),
                      with_commas(comparison.reference_ops), counted(comparison.steps, "step"));
  if (!comparison.loss_scales.empty())
    text += paragraph("Loss scale: ", fmt::to_string(fmt::join(comparison.loss_scales, ", ")));
  for (const std::string& warning : comparison.warnings) text += paragraph("Note: ", warning + ".");
  return text;
}

}  // namespace

std::string compare_accuracy(const fs::path& reference, const std::optional<fs::path>& candidate, const fs::path& table,
                             double loss_scale, bool with_tensors) {
  check_table_path(table);
  const CompareOptions options{.loss_scale = loss_scale == 1 ? std::nullopt : std::optional(loss_scale),
                               .keep_rows = true};
  const std::vector<RunPart> reference_parts = open_run(reference);
  const Comparison comparison =
      compare_ranks(reference_parts, candidate ? open_run(*candidate) : std::vector<RunPart>{}, options, with_tensors);
  std::string text = summary_text(comparison);
  write_comparison_table(table, comparison, text);
  return text;
}

}  // namespace opscope
