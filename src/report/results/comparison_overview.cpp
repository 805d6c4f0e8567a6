#include "report/results/comparison_overview.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/findings/divergence.h"
#include "report/text.h"

namespace opscope {
namespace {

std::string table_row(double error, double expected, std::string_view what) {
  return fmt::format("  {:>8}  {:>8}  {}\n", error_text(error), error_text(expected), printable(what));
}

std::string table_heading(std::string_view what) {
  return fmt::format("  {:>8}  {:>8}  {}\n", "apart", "allowed", what);
}

}  // namespace

std::string ends_text(const Comparison& comparison) {
  if (comparison.verdict == Verdict::kIdentical) return "";
  if (comparison.ends.readings.empty())
    return comparison.ends.measured + comparison.ends.unmeasured == 0 && comparison.verdict != Verdict::kInconclusive
               ? ""
               : "No loss, output or gradient of one could be held against the other's.\n";
  std::string text = "\n" + table_heading("result");
  for (const auto& [kind, reading] : comparison.ends.readings) {
    const auto& [subject, step, error] = reading.difference;
    text += table_row(error, reading.expected, fmt::format("{}, step {}", subject_text(subject), step));
  }
  const auto is_within = [](const auto& entry) { return entry.second.difference.error <= entry.second.expected; };
  if (!comparison.findings.empty() && std::ranges::all_of(comparison.ends.readings, is_within))
    text += "These alone would pass for rounding. The difference below does not.\n";
  return text;
}

std::string modules_text(const Comparison& comparison) {
  constexpr std::size_t kRowsBefore = 4;
  constexpr std::size_t kMostRows = 10;
  if (!comparison.forward || comparison.forward->modules.empty()) return "";
  const ForwardPass& pass = *comparison.forward;
  const std::vector<ModuleError>& modules = pass.modules;
  const bool all_agree = std::ranges::all_of(modules, [](const ModuleError& one) { return one.error <= one.expected; });
  if (!pass.first_apart) {
    return all_agree
               ? "\n" +
                     paragraph(
                         "",
                         fmt::format(
                             "In step {}, the forward passes agree up to module {}, the last that could be compared.",
                             pass.step, modules.back().module))
               : "";
  }
  const std::size_t apart = *pass.first_apart;
  std::string text =
      "\n" + paragraph("", apart == 0
                               ? fmt::format("The forward passes differ from their first module on, which is {}.",
                                             modules[apart].module)
                               : fmt::format("The forward passes agree up to module {}, and differ from module {} on.",
                                             modules[apart - 1].module, modules[apart].module));
  text += table_heading("output of");
  const std::size_t first = apart - std::min(apart, kRowsBefore);
  const std::size_t end = std::min(modules.size(), first + kMostRows);
  for (const ModuleError& one : std::span(modules).subspan(first, end - first)) {
    text += table_row(one.error, one.expected,
                      one.module == one.reference_module
                          ? one.module
                          : fmt::format("{} (reference: {})", one.module, one.reference_module));
  }
  if (end - first < modules.size())
    text += fmt::format("{:22}and {} more, which --json lists\n", "", with_commas(modules.size() - (end - first)));
  return text;
}

std::string pairing_text(const Comparison& comparison) {
  const ForwardPass pass = comparison.forward.value_or(ForwardPass{});
  const std::string_view unit = pass.has_tokens ? "token" : "sample";
  std::string text = fmt::format("The programs differ, so they were compared by what their tensors hold, in {}.",
                                 counted(comparison.steps, "step"));
  if (!pass.modules.empty())
    text += fmt::format(" In step {}, {} had a counterpart.", pass.step, counted(pass.modules.size(), "module output"));
  if (pass.moves_tokens)
    text += fmt::format(" {} {} paired by content.", counted(pass.tokens.paired, unit),
                        pass.tokens.paired == 1 ? "was" : "were");
  std::vector<std::string> left_out;
  const auto add = [&](std::uint64_t count, std::string_view what) {
    if (count != 0) left_out.push_back(fmt::format("{} {}", counted(count, unit), what));
  };
  add(pass.tokens.padding, "taken for padding");
  add(pass.tokens.only_in_reference, "that only the reference reads");
  add(pass.tokens.only_in_candidate, "that only the candidate reads");
  add(pass.tokens.unknown, "beyond those whose row sketches were kept");
  if (!left_out.empty()) text += fmt::format(" Left out: {}.", fmt::join(left_out, "; "));
  return paragraph("", text);
}

std::string offset_text(std::int64_t step_offset) {
  if (step_offset > 0)
    return fmt::format("The candidate resumes the reference: its step 0 is the reference's step {}.\n", step_offset);
  if (step_offset < 0)
    return fmt::format("The reference resumes the candidate: its step 0 is the candidate's step {}.\n", -step_offset);
  return "";
}

}  // namespace opscope
