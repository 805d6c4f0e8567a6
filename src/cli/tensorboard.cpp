#include "cli/child_process.h"
#include "cli/commands.h"
#include "cli/python.h"

namespace opscope::cli {

int tensorboard_command(const Arguments& arguments) {
  std::string recording;
  std::string output;
  std::optional<std::uint64_t> rank;
  bool follows = false;
  Parser parser("tensorboard", "Write a recording's curves and its diagnosis as TensorBoard's event files.",
                "  opscope tensorboard runs/today -o boards/today\n  opscope tensorboard runs/long --follow");
  parser.positional("DIR", recording, "A recording, which may still be running");
  parser.option("-o,--output", "LOGDIR", output, "The folder to write into; by default DIR-tensorboard");
  parser.option("--rank", "N", rank, "Only this rank; by default all, and the layers of the lowest");
  parser.flag("--follow", follows, "Go on until the job ends");
  parser.parse(arguments);
  return exit_like(run_child({python_executable(), "-P", "-c", "from opscope._tensorboard import main; main()",
                              recording, output, rank ? std::to_string(*rank) : "", follows ? "follow" : ""}));
}

}  // namespace opscope::cli
