#include "api/recording.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <fstream>

#include "analysis/diagnose/running_check.h"
#include "api/launch.h"
#include "api/version.h"
#include "base/error.h"
#include "base/rank.h"
#include "base/secrets.h"
#include "live/live.h"
#include "record/core_table.h"
#include "record/fatal_signals.h"
#include "trace/folder.h"
#include "vitals/registry.h"

namespace opscope {
namespace {

void choose_steps(const RecordSettings& settings, RecorderOptions& options) {
  std::string filters = describe_filters(settings);
  if (settings.watch) {
    options.watches = true;
    options.selection.steps = {0, 0};
    options.properties["watched"] = "yes";
    filters = "watched, without ops";
  } else if (const ReplaySettings& replay = settings.replay; !replay.source.empty()) {
    // A spike shows only beside a usual step.
    const bool is_of_spike = is_spike(replay.bad.trouble) && replay.twin > 0;
    options.replay = {replay.bad, replay.twin};
    options.selection.steps = {replay.bad.step - (is_of_spike ? 1 : 0), replay.bad.step + 1};
    options.save.births = !is_of_spike;
    options.properties["replay"] = "yes";
    filters = fmt::format("a replay of step {}", replay.bad.step);
  }
  if (!filters.empty()) options.properties["filtered"] = filters;
}

// Never destroyed, since a thread may still train while the process exits.
RunningCheck& running_check() {
  static auto* const check = new RunningCheck;
  return *check;
}

}  // namespace

const adapter::Framework& load_adapter(const std::filesystem::path& library) {
  void* const handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Error(fmt::format("cannot load the torch adapter: {}", ::dlerror()));
  const auto entry_point = reinterpret_cast<adapter::EntryPoint>(::dlsym(handle, adapter::kEntryPointName));
  const adapter::Framework* const framework = entry_point == nullptr ? nullptr : entry_point(&core_table());
  if (framework == nullptr) throw Error(library.string() + " is no adapter for this version of opscope; delete it");
  return *framework;
}

void start_recording(const RecordSettings& settings, std::uint32_t default_rank, RecorderOptions options,
                     const adapter::Framework& framework, StackSource& stacks) {
  if (is_recording()) throw Error("this process is being recorded already");
  learn_secrets();
  running_check().forget();
  options.selection = settings.selection;
  options.every = settings.every;
  options.row_steps = settings.row_steps;
  options.save = {settings.save_tensors, settings.save_steps};
  if (!settings.program.empty()) options.properties["program"] = settings.program;
  if (settings.dry_run) options.properties["dry_run"] = "yes";
  options.writer.max_bytes = settings.max_bytes;
  options.properties["opscope"] = version();
  choose_steps(settings, options);
  const auto make_folder = [recording = settings.folder, launch = settings.launch, default_rank] {
    auto folder = create_process_folder(recording, known_rank().value_or(default_rank)).path;
    note_launch_in(folder, launch);
    live::log("opscope.recorder", 1, "recording into " + folder.string());
    return folder;
  };
  activate(std::make_shared<Recorder>(make_folder, std::move(options), framework, stacks));
  set_built_in_vital("Version.opscope", version());
}

void move_folder_to_rank() {
  const auto rank = known_rank();
  if (!rank) return;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    recorder.move_folder([&](const std::filesystem::path& folder) { return move_process_folder(folder, *rank); });
  });
}

void note_exit(std::optional<int> status) {
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    const std::filesystem::path folder = recorder.folder();
    if (folder.empty()) return;
    if (status) {
      write_exit_file(exit_file_path(folder).c_str(), {.number = *status});
    } else {
      note_failing_exit_in(folder);
    }
  });
}

void note_unrecorded_training(const std::filesystem::path& recording) {
  if (!recording.empty()) std::ofstream(unrecorded_training_path(recording)).close();
}

void take_back_exit() {
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    if (!recorder.folder().empty()) ::unlink(exit_file_path(recorder.folder()).c_str());
  });
}

std::optional<Diagnosis> check_for_damage() {
  std::optional<Diagnosis> result;
  with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) {
    if (!recorder.lower_nan_flag() || recorder.folder().empty()) return;
    // A device's digests arrive up to a few steps late.
    const std::uint64_t steps_back = recorder.wait_for_devices() ? 4 : 1;
    result = running_check().look(recorder.folder(), recorder.step(), steps_back);
  });
  return result;
}

}  // namespace opscope
