#include "api/compare.h"

#include <iostream>

#include "api/report.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/results/comparison_report.h"

namespace opscope::cli {

int compare_command(const Arguments& arguments) {
  std::string reference;
  std::string candidate;
  CompareRequest request;
  CompareOptions& options = request.options;
  bool as_json = false;
  Parser parser("compare",
                "Find where two runs first really differ.\nExits with 0 if they agree, 1 if they diverge, and 2 for "
                "trouble or if too little can be compared.",
                "  opscope compare runs/fp32 runs/bf16\n  opscope compare runs/first runs/again --exact\n"
                "  opscope compare paddle-logs/fp32 paddle-logs/fp16 -o report.xlsx");
  parser.positional("REF", reference, "The run that is trusted");
  parser.positional("CAND", candidate, "The run that is in doubt");
  parser.flag("--exact", options.exact, "Find the first bit that differs");
  parser.option("--loss-scale", "X", options.loss_scale,
                "CAND's gradients are X times REF's; by default found for each step");
  parser.option(
      "-o,--output", "FILE", [&](const std::string& file) { request.table = file; },
      "Also write the .html report, or a row for each tensor to an .xlsx or .csv file");
  parser.flag("--json", as_json, "Write JSON");
  parser.parse(arguments);

  request.reference = reference;
  request.candidate = candidate;
  const Comparison comparison =
      request.table && is_report_name(*request.table) ? compare_with_report(request, *request.table) : compare(request);
  if (request.table) std::cerr << "opscope: wrote " << request.table->string() << "\n";
  std::cout << (as_json
                    ? comparison_json(comparison)
                    : with_coloured_verdict(comparison_text(comparison), comparison.verdict >= Verdict::kInconclusive));
  if (comparison.verdict == Verdict::kInconclusive) return kTrouble;
  return comparison.findings.empty() ? kNothingFound : kFindings;
}

}  // namespace opscope::cli
