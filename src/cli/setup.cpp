#include "cli/child_process.h"
#include "cli/commands.h"
#include "cli/python.h"

namespace opscope::cli {

int setup_command(const Arguments& arguments) {
  Parser parser(
      "setup",
      "Compile opscope's adapter against the installed torch, and check the installation with a tiny "
      "recording.\nThe first recording compiles it otherwise; do it ahead if the job's machine has no compiler.",
      "  opscope setup\n  OPSCOPE_CACHE=/shared/opscope CXX=clang++ opscope setup");
  parser.parse(arguments);
  return exit_like(run_child({python_executable(), "-P", "-m", "opscope._setup"}));
}

}  // namespace opscope::cli
