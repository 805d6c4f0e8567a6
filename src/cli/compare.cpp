#include "api/compare.h"

#include <iostream>

#include "cli/commands.h"
#include "report/comparison_report.h"

namespace opscope::cli {

int compare_command(const Arguments& arguments) {
  std::string reference;
  std::string candidate;
  CompareOptions options;
  bool as_json = false;
  Parser parser("compare",
                "Find where two runs first really differ.\nExits with 0 if they agree, 1 if they diverge, and 2 for "
                "trouble or if too little can be compared.",
                "  opscope compare runs/fp32 runs/bf16\n  opscope compare runs/first runs/again --exact");
  parser.positional("REF", reference, "The run that is trusted");
  parser.positional("CAND", candidate, "The run that is in doubt");
  parser.flag("--exact", options.exact, "Find the first bit that differs");
  parser.option("--loss-scale", "X", options.loss_scale,
                "CAND's gradients are X times REF's; by default found for each step");
  parser.flag("--json", as_json, "Write JSON");
  parser.parse(arguments);

  const Comparison comparison = compare(reference, candidate, options);
  std::cout << (as_json ? comparison_json(comparison) : comparison_text(comparison));
  if (comparison.verdict == Verdict::kInconclusive) return kTrouble;
  return comparison.findings.empty() ? kNothingFound : kFindings;
}

}  // namespace opscope::cli
