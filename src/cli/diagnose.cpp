#include "api/diagnose.h"

#include <iostream>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/results/diagnosis_report.h"

namespace opscope::cli {

int print_diagnosis(const Diagnosis& diagnosis, bool as_json, Detail detail) {
  std::cout << (as_json ? diagnosis_json(diagnosis)
                        : with_coloured_verdict(diagnosis_text(diagnosis, detail),
                                                diagnosis.has_findings() || !diagnosis.has_verdict()));
  if (!diagnosis.has_verdict()) return kTrouble;
  return diagnosis.has_findings() ? kFindings : kNothingFound;
}

int diagnose_command(const Arguments& arguments) {
  std::string recording;
  StepRange steps;
  std::vector<std::string> ignored;
  bool as_json = false;
  bool everything = false;
  Parser parser(
      "diagnose",
      "Name the line where a harmful NaN or Inf was born, the loss leapt, the model was kept from learning or the "
      "program crashed.\nExits with 0 if there is none or only a suspicion, 1 if there is, and 2 for trouble or if too "
      "little can be checked.",
      "  opscope diagnose runs/today\n  opscope diagnose runs/today --steps 400: --json");
  parser.positional("DIR", recording, "A recording");
  parser.steps_option(steps, "Check");
  parser.ignore_option(ignored);
  parser.flag("--all", everything, "Tell every finding in full, and list all harmless values");
  parser.flag("--json", as_json, "Write JSON");
  parser.parse(arguments);

  return print_diagnosis(diagnose(recording, steps, ignored), as_json,
                         everything ? Detail::kEverything : Detail::kScreenful);
}

}  // namespace opscope::cli
