#include "api/precision.h"

#include <iostream>

#include "cli/commands.h"
#include "report/precision_report.h"

namespace opscope::cli {

int precision_command(const Arguments& arguments) {
  std::string recording;
  StepRange steps;
  bool as_json = false;
  Parser parser("precision",
                "From a float32 run, tell which lines would overflow or underflow in float16, and which loss scales "
                "are safe.",
                "  opscope precision runs/fp32");
  parser.positional("DIR", recording, "A recording in float32 or bfloat16");
  parser.steps_option(steps, "Use");
  parser.flag("--json", as_json, "Write JSON");
  parser.parse(arguments);

  const PrecisionAdvice advice = precision(recording, steps);
  std::cout << (as_json ? precision_json(advice) : precision_text(advice));
  return 0;
}

}  // namespace opscope::cli
