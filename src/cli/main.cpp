#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "api/version.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace opscope::cli {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(const Arguments&);
};

constexpr Command kCommands[] = {
    {"run", "Record a PyTorch program, unmodified", run_command},
    {"compare", "Find where two runs first really differ", compare_command},
    {"diagnose", "Name the line where a recorded run's NaN or Inf was born", diagnose_command},
    {"replay", "Run a watched job's bad step again, to find the line and the sample", replay_command},
    {"reproduce", "Write a short script that shows the blamed op going wrong", reproduce_command},
    {"precision", "Tell from a float32 run what float16 would lose, and the safe loss scales", precision_command},
    {"vitals", "Show how a job is going or how it ended, and its settings", vitals_command},
    {"memory", "Split the peak of tensor memory, and find leaks", memory_command},
    {"graph", "Draw a step's forward and backward graphs", graph_command},
    {"report", "Write one HTML file with all that a run or two can tell", report_command},
    {"tensorboard", "Write a run's curves and diagnosis for TensorBoard", tensorboard_command},
    {"show", "List and filter the recorded ops", show_command},
    {"estimate", "Predict the memory and step time of one parallel layout", estimate_command},
    {"plan", "Search for the fastest parallel layout that fits", plan_command},
    {"balance", "Choose a pipeline's layers and recomputation per stage", balance_command},
    {"setup", "Prepare for the installed torch, and check the installation", setup_command},
};

std::string usage() {
  std::string text =
      "opscope: a debugger and planner for neural-network training\n\nUsage: opscope COMMAND [OPTIONS]\n\n";
  for (const Command& command : kCommands) text += fmt::format("  {:13}{}\n", command.name, command.summary);
  return text + "\nStart with `opscope run train.py`. `opscope COMMAND --help` has options and examples.\n";
}

int dispatch(const Arguments& arguments) {
  if (arguments.empty()) {
    std::cerr << usage();
    return kTrouble;
  }
  const bool asks_for_help = arguments.size() == 2 && arguments.front() == "help";
  const std::string& name = arguments[asks_for_help ? 1 : 0];
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    std::cout << (name == "--version" ? fmt::format("opscope {}\n", version()) : usage());
    return 0;
  }
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) {
    names.push_back(command.name);
    if (command.name != name) continue;
    if (asks_for_help) return command.run({"--help"});
    // These leave the terminal to another program.
    if (!is_one_of(name, {"run", "replay", "reproduce", "setup", "tensorboard"})) {
      show_progress_until_output("working");
      std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on files' size is an error like a full disk
    }
    return command.run({arguments.begin() + 1, arguments.end()});
  }
  if (name.starts_with('-')) {
    constexpr std::string_view kOptions[] = {"--help", "--version"};
    throw Error(fmt::format("there is no option {}; {}", name,
                            suggest(name, kOptions, "a command comes first; see `opscope --help`")));
  }
  if (name.ends_with(".py"))
    throw Error(fmt::format("there is no command '{0}'; did you mean `opscope run {0}`?", name));
  throw Error(fmt::format("there is no command '{}'; {}", name, suggest(name, names)));
}

}  // namespace
}  // namespace opscope::cli

int main(int argc, char** argv) {
  try {
    const int status = opscope::cli::dispatch({argv + 1, argv + argc});
    if (!std::cout.flush()) throw opscope::system_failure("cannot write the output", errno);
    return status;
  } catch (const opscope::cli::HelpShown&) {
    return 0;
  } catch (const std::bad_alloc&) {
    std::cerr << "opscope: out of memory; --steps reads less of a recording\n";
  } catch (const std::exception& error) {
    std::cerr << "opscope: " << error.what() << "\n";
  }
  return opscope::cli::kTrouble;
}
