#include "api/vitals.h"

#include <iostream>

#include "cli/commands.h"
#include "report/vitals_report.h"

namespace opscope::cli {

int vitals_command(const Arguments& arguments) {
  std::string recording;
  bool as_json = false;
  Parser parser("vitals", "Show how a recorded job is going or how it ended, with its settings and versions.",
                "  opscope vitals runs/today\n  watch opscope vitals runs/today");
  parser.positional("DIR", recording, "A recording, which may still be running");
  parser.flag("--json", as_json, "Write JSON");
  parser.parse(arguments);

  const std::vector<ProcessVitals> processes = recorded_vitals(recording);
  std::cout << (as_json ? vitals_json(processes) : vitals_text(processes));
  return 0;
}

}  // namespace opscope::cli
