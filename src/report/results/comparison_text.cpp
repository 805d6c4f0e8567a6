#include <fmt/format.h>

#include <algorithm>

#include "analysis/compare/expect/tolerances.h"
#include "report/findings/divergence.h"
#include "report/findings/wording.h"
#include "report/results/comparison_overview.h"
#include "report/results/comparison_report.h"
#include "report/text.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

std::string saved_table(std::span<const SavedPair> pairs, bool names_ops) {
  constexpr std::size_t kMostShown = 8;
  if (pairs.empty()) return {};
  std::string text = "\nSaved tensors, element by element:\n";
  for (const auto& [op, slot, difference] : pairs.first(std::min(pairs.size(), kMostShown))) {
    const std::string name = names_ops ? fmt::format("{} of {} at {}", slot, op.name, place_text(op)) : slot;
    text += fmt::format("  {}:{}", printable(name), names_ops ? "\n    " : " ");
    text += difference->differing == 0 ? "equal\n"
                                       : fmt::format("error {}, cosine {:.6f}; worst at [{}], {:.6g} against {:.6g}\n",
                                                     error_text(difference->error), difference->cosine,
                                                     fmt::join(difference->worst_index, ", "),
                                                     difference->worst_reference, difference->worst_candidate);
  }
  if (pairs.size() > kMostShown) text += fmt::format("  and {} more, which --json lists\n", pairs.size() - kMostShown);
  return text;
}

std::string captures_text(std::span<const Capture> captures) {
  std::string text = captures.empty() ? "" : "\nTo compare its tensors element by element, record both runs again:\n";
  for (const Capture& capture : captures) text += "  " + printable(capture_command(capture)) + "\n";
  return text;
}

std::string settings_text(std::span<const Contrast> settings) {
  std::string text = settings.empty() ? "" : "\nSettings that differ:\n";
  for (const auto& [what, reference, candidate] : settings) {
    text += paragraph("  ", fmt::format("{}: {} against {}", what, reference, candidate));
  }
  return text;
}

std::string python_quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' || letter == '\\' ? 1 : 0, '\\').push_back(letter);
  return quoted + "\"";
}

// What follows "The runs are equal" in the verdict's first line.
std::string extent_text(const Comparison& comparison) {
  const Ends& ends = comparison.ends;
  std::vector<std::string> limits;
  if (ends.drift) limits.emplace_back("later steps have drifted too far apart to compare");
  if (ends.common_damage)
    limits.push_back(fmt::format("both have a harmful NaN or Inf in step {}", *ends.common_damage));
  if (ends.has_unrecorded_steps) limits.emplace_back("of the steps that were not recorded, only the losses are known");
  if (ends.lengths_differ) limits.emplace_back("one run has more steps");
  if (ends.common_crash) limits.push_back(fmt::format("both crash in step {}", *ends.common_crash));
  if (ends.is_unfinished && !ends.common_crash) limits.emplace_back("a run did not finish");
  std::vector<std::uint64_t> steps = ends.steps;
  std::erase_if(steps, [&](std::uint64_t step) { return ends.drift && step >= *ends.drift; });
  std::string text = limits.empty() || steps.empty() ? "" : " in " + list_steps(steps);
  if (comparison.is_damaged) {
    text += text.empty() ? " in what could be read" : ", as far as they could be read";
  } else if (ends.skips_tensors || ends.unmeasured != 0) {
    text += text.empty() ? " in what could be compared" : ", as far as they could be compared";
  }
  return fmt::format("{}{}{}.", text, limits.empty() ? "" : "; ", fmt::join(limits, "; "));
}

std::string no_verdict_line(const Comparison& comparison) {
  const Ends& ends = comparison.ends;
  if (ends.is_blind) return "No verdict: the runs' results have no statistics, or only norms.";
  if (const auto& far = ends.far_apart) {
    return fmt::format("No verdict: by step {} the runs differ by {} in {}, and rounding may have grown that far.",
                       far->step, error_text(far->error), printable(subject_text(far->subject)));
  }
  if (ends.drift && ends.drifts_from_the_start())
    return fmt::format("No verdict: the runs are too far apart from step {} on, and no op is at fault.", *ends.drift);
  if (comparison.forward && comparison.forward->tokens.each_has_others())
    return "No verdict: each run reads tokens that the other does not.";
  return "No verdict: too little of the two runs could be compared.";
}

std::string rounding_text(const Comparison& comparison) {
  if (comparison.verdict == Verdict::kIdentical || comparison.verdict == Verdict::kInconclusive) return "";
  if (comparison.quantization_noise > 0) {
    return "\n" +
           paragraph("", fmt::format("One run is quantized, which counts as rounding. The typical layer adds an error "
                                     "of {}, and none stands out. A fault as small as that would not show.",
                                     error_text(comparison.quantization_noise)));
  }
  return comparison.ends.rounding > kLowPrecision
             ? "\nA fault as small as the rounding of 16-bit numbers would not show; float32 runs find those.\n"
             : "";
}

std::string overlap_text(const Comparison& comparison) {
  if (comparison.is_across_layouts) {
    return paragraph("", fmt::format("The runs divide their work differently, so they were compared by their "
                                     "parameters and by {} of the reference's {}, in {}.",
                                     with_commas(comparison.paired_gradients),
                                     counted(comparison.gradients, "gradient"), counted(comparison.steps, "step")));
  }
  if (comparison.programs_differ) return pairing_text(comparison);
  return fmt::format("Paired {} of the reference's {} and the candidate's {}, in {}.\n",
                     with_commas(comparison.paired_ops), counted(comparison.reference_ops, "op"),
                     with_commas(comparison.candidate_ops), counted(comparison.steps, "step"));
}

std::string brief_list(std::string_view heading, std::span<const Finding> findings) {
  std::string text;
  for (const Finding& finding : findings) {
    const auto& divergence = finding.as<Divergence>();
    text += fmt::format("  {}: {}", place_text(finding.op), wording_of(finding).kind);
    for (const auto& [what, reference, candidate] :
         std::span(divergence.contrasts).first(divergence.contrasts.empty() ? 0 : 1)) {
      text += printable(fmt::format(" ({}: {} against {})", what, reference, candidate));
    }
    text += "\n";
  }
  return text.empty() ? text : fmt::format("\n{}\n{}", heading, text);
}

}  // namespace

std::string capture_command(const Capture& capture) {
  const std::string folder = short_path(capture.folder) + "-tensors";
  if (capture.program.empty()) {
    std::vector<std::string> patterns(capture.patterns.size());
    std::ranges::transform(capture.patterns, patterns.begin(), python_quoted);
    return fmt::format("opscope.record({}, save_tensors=[{}], save_steps={})", python_quoted(folder),
                       fmt::join(patterns, ", "), capture.step);
  }
  std::string command = "opscope run -o " + shell_quoted(folder);
  for (const std::string& pattern : capture.patterns) command += " --save-tensors " + shell_quoted(pattern);
  return fmt::format("{} --save-steps {} {}", command, capture.step, capture.program);
}

std::string comparison_headline(const Comparison& comparison) {
  if (!comparison.findings.empty()) return headline(comparison.findings.front(), false);
  if (comparison.verdict == Verdict::kInconclusive) return no_verdict_line(comparison);
  const bool is_identical = comparison.verdict == Verdict::kIdentical;
  return (is_identical ? "The runs are bit-identical" : "The runs are equal within rounding") + extent_text(comparison);
}

std::string comparison_text(const Comparison& comparison) {
  std::string text = comparison_headline(comparison) + "\n" + ends_text(comparison);
  if (comparison.findings.empty()) {
    text += rounding_text(comparison) + brief_list("Differences that died out:", comparison.harmless);
  } else {
    const Finding& finding = comparison.findings.front();
    text += modules_text(comparison) + evidence_text(finding.op, finding.as<Divergence>()) +
            brief_list("Also:", std::span(comparison.findings).subspan(1));
  }
  if (comparison.verdict == Verdict::kInconclusive) text += modules_text(comparison);
  const Divergence first = comparison.findings.empty() ? Divergence{} : comparison.findings.front().as<Divergence>();
  text += first.saved_pairs.empty() ? saved_table(comparison.saved_pairs, true) : saved_table(first.saved_pairs, false);
  text += settings_text(comparison.settings) + captures_text(first.captures);
  text += "\n" + overlap_text(comparison) + offset_text(comparison.step_offset);
  if (!comparison.loss_scales.empty()) {
    text += paragraph("", fmt::format("Loss scale taken out: {:g}.", fmt::join(comparison.loss_scales, ", ")));
  }
  for (const std::string& warning : warning_texts(comparison.warnings)) text += paragraph("Note: ", warning + ".");
  return text;
}

}  // namespace opscope
