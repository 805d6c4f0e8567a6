#include "cli/recorded_job.h"

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "api/destination.h"
#include "api/dry_run.h"
#include "base/run_variable.h"
#include "base/secrets.h"
#include "cli/child_process.h"
#include "cli/python.h"
#include "report/text.h"

namespace opscope::cli {
namespace {

bool is_sandboxed(const RecordSettings& settings) { return settings.dry_run || !settings.replay.source.empty(); }

void hand_down(RecordSettings settings) {
  for (const char* name :
       {"OPSCOPE_CACHE", "OPSCOPE_DEVICE_DIGEST", "OPSCOPE_NODE_STACKS", "OPSCOPE_TAKE_GIL", "OPSCOPE_VLOG"}) {
    if (const char* value = std::getenv(name)) settings.variables[name] = value;
  }
  if (is_sandboxed(settings)) {
    // Their native clients would wait long for connections that the sandbox refuses.
    ::setenv("HF_HUB_DISABLE_XET", "1", 0);
    ::setenv("WANDB_MODE", "offline", 0);
  }
  std::string path = boot_folder();
  if (const char* rest = std::getenv("PYTHONPATH"); rest != nullptr && *rest != '\0') path.append(":").append(rest);
  ::setenv("PYTHONPATH", path.c_str(), 1);
  ::setenv(kRunVariable, to_variable(settings).c_str(), 1);
}

}  // namespace

std::string command_text(const Arguments& words) {
  std::string text;
  for (const std::string& word : mask_command(words)) text += (text.empty() ? "" : " ") + shell_quoted(word);
  return text;
}

RecordedJob::RecordedJob(Arguments command, const std::string& recording, bool force, RecordSettings& settings)
    : command_(std::move(command)), settings_(settings), folder_is_new_(!std::filesystem::exists(recording)) {
  // Before --force deletes anything.
  require_program(command_.front());
  claim_ = claim_destination(recording, force, "--force", {.command = command_}, settings);
}

int RecordedJob::run(const std::function<void()>& prepare) {
  hand_down(settings_);
  return run_child(command_, [&] {
    if (prepare) prepare();
    if (is_sandboxed(settings_)) protect_files(settings_.folder, true);
  });
}

void RecordedJob::release() {
  claim_.reset();
  std::error_code error;
  if (std::exchange(folder_is_new_, false)) std::filesystem::remove(settings_.folder, error);
}

}  // namespace opscope::cli
