#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "api/diagnose.h"
#include "api/memory.h"
#include "api/record_settings.h"
#include "api/replay.h"
#include "api/runs.h"
#include "api/vitals.h"
#include "base/error.h"
#include "base/rank.h"
#include "base/run_variable.h"
#include "base/sizes.h"
#include "cli/child_process.h"
#include "cli/commands.h"
#include "cli/python.h"
#include "cli/recorded_job.h"
#include "report/results/diagnosis_report.h"
#include "report/results/memory_report.h"
#include "report/text.h"
#include "trace/folder.h"

namespace opscope::cli {
namespace {
namespace fs = std::filesystem;

struct Program {
  Arguments command;
  std::string name;
};

Program program_from(Arguments words, const Parser& parser) {
  if (words.empty() || (words.size() == 1 && (words[0] == "--" || words[0] == "-m" || words[0] == "-c"))) {
    throw Error("run needs a program: SCRIPT, -m MODULE, -c CODE or -- COMMAND; see `opscope run --help`");
  }
  const std::string first = words.front();
  if (first == "--") return {{words.begin() + 1, words.end()}, fs::path(words[1]).filename()};
  std::string name = first == "-m" ? words[1] : first == "-c" ? "code" : fs::path(first).stem().string();
  if (first != "-m" && first != "-c") {
    if (first.starts_with('-')) parser.refuse_option(first);
    if (!fs::exists(first)) {
      const std::string hint =
          first.ends_with(".py") ? "" : fmt::format("; for a command, write `opscope run -- {} ...`", first);
      throw Error(fmt::format("there is no script {}{}", first, hint));
    }
  }
  words.insert(words.begin(), python_executable());
  return {std::move(words), std::move(name)};
}

std::string default_folder(const Program& program) {
  // The tasks of one Slurm step share a folder.
  const char* const job = std::getenv("SLURM_JOB_ID");
  const char* const step = std::getenv("SLURM_STEP_ID");
  const std::string id =
      job != nullptr && step != nullptr ? fmt::format("{}.{}", job, step) : std::to_string(::getpid());
  std::string folder = fmt::format("opscope-{}-{}", program.name, id);
  // A container has the same process id every time.
  for (int attempt = 2; job == nullptr && fs::exists(folder); ++attempt) {
    folder = fmt::format("opscope-{}-{}-{}", program.name, id, attempt);
  }
  return folder;
}

std::string closing_words(const std::string& recording, const RecordSettings& settings,
                          const std::vector<std::string>& ignored) {
  // Reading more than this would keep the user waiting for something that they did not ask for.
  constexpr std::uint64_t kMostBytesChecked = 512 << 20;
  const std::uint64_t bytes = run_bytes(settings.folder);
  if (list_process_folders(settings.folder).empty()) {
    return fmt::format(
        "nothing was recorded. Either the program ran no {}, or it deleted the recording, or its Python did "
        "not load opscope: that takes "
        "the variable {}, and either PYTHONPATH or opscope installed in that Python.\n",
        settings.watch ? "training step" : "PyTorch op", kRunVariable);
  }
  if (settings.dry_run) {
    return fmt::format("{}\nTo see this again:\n  opscope memory {}\n", memory_text(measure_memory(settings.folder)),
                       shell_quoted(recording));
  }
  const std::string next = fmt::format("opscope diagnose {}{}{}\n", shell_quoted(recording),
                                       ignored.empty() ? "" : " --ignore ", fmt::join(ignored, ","));
  if (bytes > kMostBytesChecked && !settings.stop_on_nan) {
    return fmt::format("recorded {}. To check it for NaN and Inf:\n  {}", size_text(bytes), next);
  }
  const Diagnosis diagnosis = diagnose(settings.folder, {}, ignored);
  if (diagnosis.kept_step() != nullptr) return verdict_text(diagnosis);
  if (!diagnosis.has_findings()) return verdict_text(diagnosis) + "For details:\n  " + next;
  if (settings.stop_on_nan) return fmt::format("{}\nTo see this again:\n  {}", diagnosis_text(diagnosis), next);
  return verdict_text(diagnosis) + "For the whole story:\n  " + next;
}

}  // namespace

int run_command(const Arguments& arguments) {
  std::optional<std::string> output;
  RecordSettings settings;
  std::optional<std::uint64_t> every;
  std::optional<std::uint64_t> row_steps;
  std::vector<std::string> ignored;
  bool force = false;
  Parser parser("run",
                "Record a PyTorch program, unmodified. After the options comes one of\n"
                "  SCRIPT [ARG...]   -m MODULE [ARG...]   -c CODE [ARG...]   -- COMMAND [ARG...]\n"
                "Exits as the program did, and leaves its standard output alone.",
                "  opscope run train.py --epochs 3\n"
                "  opscope run --watch -o runs/long train.py\n"
                "  opscope run -o runs/today --stop-on-nan -m package.train\n"
                "  opscope run --steps 100:110 -- torchrun --nproc-per-node 4 train.py");
  parser.option(
      "-o,--output", "DIR", [&](const std::string& text) { output = text; },
      "Where to record; by default opscope-PROGRAM-PID");
  parser.flag("--force", force, "Replace a recording that is in DIR already");
  parser.flag("--stop-on-nan", settings.stop_on_nan, "End the program at the first harmful NaN or Inf");
  parser.flag("--watch", settings.watch,
              "Observe no op, and keep the first bad step's weights and data for `opscope replay`");
  parser.ignore_option(ignored);
  parser.flag("--dry-run", settings.dry_run,
              "Run three steps on fake tensors, changing no file, and show the memory that they would take");
  parser.option(
      "--max-size", "SIZE", [&](const std::string& text) { settings.max_bytes = parse_max_size(text); },
      fmt::format("Drop old steps beyond this size per process; by default {}", size_text(settings.max_bytes)));
  parser.selection_options(settings.selection, "Record");
  parser.option("--every", "N", every, "Record one step in N; the others run at full speed");
  parser.option(
      "--row-steps", "N", row_steps,
      fmt::format("Sketch the activations' rows in the first N steps, for compare; by default {}", kDefaultRowSteps));
  parser.flag("--eager", settings.eager, "Run what torch.compile would compile op by op, to see inside it");
  parser.option(
      "--save-tensors", "PATTERN", [&](const std::string& text) { settings.save_tensors.push_back(text); },
      "Keep whole inputs and outputs of an op, a module or FILE:LINE; @ joins them, as in addmm@layers.3");
  parser.option(
      "--save-steps", "STEPS", [&](const std::string& text) { settings.save_steps = StepRange::parse(text); },
      "Save tensors in these steps only");
  parser.option(
      "--vlog", "LEVELS",
      [](const std::string& text) {
        check_vlog_levels(text);
        ::setenv("OPSCOPE_VLOG", text.c_str(), 1);
      },
      "Log each op to stderr, at a level from 1 to 5, or by pattern as in layers.3=3,softmax=5");
  const Arguments words = parser.parse_prefix(arguments);
  const Program program = program_from(words, parser);
  if (every == 0) throw Error("--every takes a number of steps from 1 up");
  settings.every = every.value_or(1);
  settings.row_steps = row_steps.value_or(kDefaultRowSteps);
  check_saving(settings);
  check_watching(settings);
  settings.program = command_text(words);
  if (settings.watch) settings.invocation = invocation_of(program.command, ".", 0).encode();

  const std::string recording = output.value_or(default_folder(program));
  RecordedJob job(program.command, recording, force, settings);
  const int status = job.run();

  // From here on, nothing may replace the program's exit status.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    note_child_exit(settings.folder, status);
    if (rank_from_environment().value_or(0) == 0)
      std::cerr << "opscope: " + closing_words(recording, settings, ignored);
  } catch (const std::exception& error) {
    std::cerr << "opscope: " << error.what() << "\n";
  }
  job.release();
  return exit_like(status);
}

}  // namespace opscope::cli
