#include "api/replay.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "api/diagnose.h"
#include "api/vitals.h"
#include "base/error.h"
#include "base/rank.h"
#include "cli/commands.h"
#include "cli/recorded_job.h"
#include "cli/terminal.h"
#include "report/results/diagnosis_report.h"
#include "report/text.h"
#include "report/warning_text.h"
#include "trace/folder.h"

namespace opscope::cli {

int replay_command(const Arguments& arguments) {
  namespace fs = std::filesystem;
  std::string recording;
  std::string output;
  std::optional<std::uint64_t> step;
  bool force = false;
  bool as_json = false;
  bool everything = false;
  Parser parser(
      "replay",
      "Run the step that `opscope run --watch` has kept again, op by op, and diagnose it. It changes no file.\n"
      "A command after -- takes the place of the recorded one.\n"
      "Exits as diagnose does, and with 2 if no step was kept or its damage does not recur.",
      "  opscope replay runs/long -o runs/long-replay\n"
      "  opscope replay runs/long -o runs/again -- torchrun --nproc-per-node 4 train.py");
  parser.positional("DIR", recording, "A watched recording");
  parser.option("-o,--output", "OUT", output, "Where to record the replay; by default DIR-replay");
  parser.option("--step", "N", step, "Which kept step; by default the first NaN or Inf, or else the spike");
  parser.flag("--force", force, "Replace a recording that is in OUT already");
  parser.flag("--all", everything, "Tell every finding in full, and list all harmless values");
  parser.flag("--json", as_json, "Write JSON");
  const auto dashes = std::ranges::find(arguments, "--");
  parser.parse({arguments.begin(), dashes});

  const ReplayPlan plan = plan_replay(recording, step, {dashes + (dashes == arguments.end() ? 0 : 1), arguments.end()});
  const fs::path source = fs::canonical(recording);
  if (output.empty()) output = short_path(source.string() + "-replay");
  const fs::path destination = fs::weakly_canonical(fs::absolute(output));
  if (std::error_code ignored; fs::equivalent(source, destination, ignored))
    throw Error(output + " holds the kept step; choose another folder");
  const fs::path start = fs::current_path();
  if (::chdir(plan.invocation.directory.c_str()) != 0) {
    throw Error(fmt::format(
        "{}. To run it in the present folder, give its command after --",
        system_failure("cannot enter the job's folder " + plan.invocation.directory.string(), errno).what()));
  }

  RecordSettings settings{.eager = true, .replay = plan.settings, .program = command_text(plan.invocation.command)};
  RecordedJob job(plan.invocation.command, destination, force, settings);
  const bool is_first = rank_from_environment().value_or(0) == 0;
  if (is_first)
    std::cerr << fmt::format("opscope: replaying step {} with: {}\n", plan.settings.bad.step,
                             printable(settings.program));
  // Standard output is for the answer.
  const int status = job.run([] { ::dup2(STDERR_FILENO, STDOUT_FILENO); });
  fs::current_path(start);
  note_child_exit(settings.folder, status);
  if (!is_first) return kNothingFound;
  if (list_process_folders(settings.folder).empty()) {
    throw Error(fmt::format("step {} could not be replayed: the program ended before it trained. {}",
                            plan.settings.bad.step, kResumedReplayHint));
  }
  return print_diagnosis(diagnose(output), as_json, everything ? Detail::kEverything : Detail::kScreenful);
}

}  // namespace opscope::cli
