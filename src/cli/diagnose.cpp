#include "api/diagnose.h"

#include <cmath>
#include <iostream>
#include <optional>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/peers.h"
#include "cli/terminal.h"
#include "report/results/diagnosis_report.h"

namespace opscope::cli {
namespace {

constexpr double kPatienceSeconds = 60;

struct Sharing {
  bool is_asked = false;
  bool is_refused = false;
  std::optional<double> patience;
};

std::optional<LaunchedTask> task_that_shares(const Sharing& sharing) {
  constexpr double kLongestPatience = 86400;
  const double patience = sharing.patience.value_or(kPatienceSeconds);
  if (std::isnan(patience) || patience <= 0 || patience > kLongestPatience)
    throw Error("--wait takes a number of seconds above 0, and at most a day's");
  auto task = launched_task();
  if (sharing.is_asked && !task) throw Error("--shared needs the variables that torchrun or srun sets, and finds none");
  if (task && (sharing.is_refused || task->count == 1 || !(task->is_direct || sharing.is_asked))) task.reset();
  return task;
}

}  // namespace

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
  Sharing sharing;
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
  parser.flag("--shared", sharing.is_asked,
              "Share the ranks out even if a script stands between torchrun or srun and this");
  parser.flag("--alone", sharing.is_refused, "Do not share the ranks out, even if torchrun or srun has started this");
  parser.exclusive("--shared", "--alone");
  parser.option("--wait", "SECONDS", sharing.patience,
                "How long another of those processes may be silent; 60 by default");
  parser.parse(arguments);

  const auto task = task_that_shares(sharing);
  std::optional<RelayedPeers> peers;
  if (task) peers.emplace(*task, sharing.patience.value_or(kPatienceSeconds));
  if (task && peers && task->index != 0) {
    help_with_diagnosis(*peers, recording, steps);
    return kNothingFound;
  }
  return print_diagnosis(
      peers ? lead_diagnosis(*peers, recording, steps, ignored) : diagnose(recording, steps, ignored), as_json,
      everything ? Detail::kEverything : Detail::kScreenful);
}

}  // namespace opscope::cli
