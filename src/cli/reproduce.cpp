#include "api/reproduce.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <iostream>

#include "base/error.h"
#include "cli/child_process.h"
#include "cli/commands.h"
#include "cli/python.h"
#include "report/text.h"

namespace opscope::cli {

int reproduce_command(const Arguments& arguments) {
  std::string recording;
  std::string script = "reproduce.py";
  bool force = false;
  Parser parser(
      "reproduce",
      "Write a short script, with its tensors, that needs only torch and shows the op that made a NaN or Inf.\n"
      "It is then run, as recorded and in float64. Exits with 0 if it shows the fault, and 2 if not.",
      "  opscope reproduce runs/long-replay -o bug.py");
  parser.positional("DIR", recording, "A replay, or a recording with that op's tensors saved");
  parser.option("-o,--output", "FILE.py", script, "Where to write it; by default reproduce.py");
  parser.flag("--force", force, "Replace the files if they exist");
  parser.parse(arguments);

  const std::filesystem::path tensors = write_reproducer(recording, script, force);
  std::cout << fmt::format("Wrote {} and {}, which holds your data.\n", printable(script), printable(tensors.string()))
            << std::flush;
  const int status = run_child({python_executable(), "-P", std::filesystem::absolute(script)});
  if (WIFEXITED(status) && WEXITSTATUS(status) == kFindings) return kNothingFound;
  throw Error("the script does not show the fault here, which may need the job's own device or settings");
}

}  // namespace opscope::cli
