#include "analysis/vitals.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/process.h"
#include "trace/trace.h"

namespace opscope {
namespace {

std::string signal_name(int number) {
  constexpr std::string_view kNames[] = {"",    "HUP",  "INT",  "QUIT", "ILL",  "TRAP", "ABRT", "BUS",
                                         "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM"};
  const bool is_named = number > 0 && number < std::ssize(kNames);
  return is_named ? fmt::format("SIG{}", kNames[number]) : fmt::format("signal {}", number);
}

std::string_view state_without_an_ending(const ProcessVitals& process) {
  const auto id = static_cast<std::int64_t>(process.count("Process.id").value_or(0));
  constexpr std::string_view kStates[] = {"running", "killed", "unknown"};
  return kStates[static_cast<std::size_t>(process_liveness(id, process.value("Process.birth")))];
}

void apply_exit(const ProcessExit& exit, ProcessVitals& process) {
  std::string& state = process.vitals["Run.state"];
  if (exit.by_signal) {
    process.vitals["Run.signal"] = signal_name(exit.number);
    // Python ends itself with SIGINT after a KeyboardInterrupt, and that says more.
    if (state != "exception") state = "signal";
    return;
  }
  process.vitals["Run.exit_status"] = std::to_string(exit.number);
  if (state == "running" || (state == "finished" && exit.number != 0)) state = "exited";
}

}  // namespace

std::string_view ProcessVitals::value(std::string_view key) const {
  const auto found = vitals.find(key);
  return found == vitals.end() ? std::string_view() : found->second;
}

std::optional<std::uint64_t> ProcessVitals::count(std::string_view key) const {
  return parse_number<std::uint64_t>(value(key));
}

RunState ProcessVitals::state() const {
  using Named = std::pair<std::string_view, RunState>;
  constexpr Named kStates[] = {{"unknown", RunState::kUnknown},
                               {"running", RunState::kRunning},
                               {"finished", RunState::kFinished},
                               {"exception", RunState::kException},
                               {"signal", RunState::kSignal},
                               {"exited", RunState::kExited},
                               {"killed", RunState::kKilled},
                               {"stopped_on_nan", RunState::kStoppedOnNan},
                               {"recorder_failed", RunState::kRecorderFailed}};
  const auto* const found = std::ranges::find(kStates, value("Run.state"), &Named::first);
  return found == std::end(kStates) ? RunState::kNotStated : found->second;
}

ProcessEnd ProcessVitals::end() const {
  return {.state = state(),
          .steps = count("Training.steps").value_or(0),
          .error = std::string(value("Run.error")),
          .signal = std::string(value("Run.signal")),
          .exit_status = count("Run.exit_status").value_or(0),
          .host = std::string(value("Host.name")),
          .is_damaged = !damage.empty()};
}

ProcessVitals read_process_vitals(const ProcessFolder& folder) {
  const auto read = [&] {
    auto [vitals, damage] = read_vitals_file(folder.path);
    return ProcessVitals{folder.rank, folder.name(), std::move(vitals), std::move(damage)};
  };
  ProcessVitals process = read();
  if (process.vitals.empty()) return process;
  const std::string_view present_state = state_without_an_ending(process);
  // It may have ended in good order between the first reading and the look.
  if (present_state == "killed") process = read();
  const auto exit = read_exit_file(folder.path);
  if (std::error_code ignored;
      !exit && present_state != "running" && std::filesystem::exists(exit_file_path(folder.path), ignored))
    process.damage += (process.damage.empty() ? "" : "; ") + exit_file_path(folder.path).string() + " is damaged";
  // The ending may be among what is lost.
  if (!process.damage.empty() && present_state != "running" && process.state() == RunState::kRunning)
    process.vitals["Run.state"] = "unknown";
  if (exit) apply_exit(*exit, process);
  if (process.state() == RunState::kRunning) process.vitals["Run.state"] = present_state;
  return process;
}

ProcessVitals vitals_of(const Trace& trace) {
  try {
    return trace.is_dump() ? ProcessVitals{} : read_process_vitals({.rank = trace.rank, .path = trace.folder});
  } catch (const Error& error) {
    return {.rank = trace.rank, .damage = error.what()};
  }
}

std::optional<std::uint64_t> stated_world_size(const std::filesystem::path& recording) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(recording, ignored) || std::filesystem::exists(index_path(recording), ignored))
    return std::nullopt;
  const auto folders = list_process_folders(recording);
  try {
    if (folders.empty()) return std::nullopt;
    const ProcessVitals process = read_process_vitals(folders.front());
    const auto size = process.count("Run.world_size");
    return size ? size : process.count("Environment.WORLD_SIZE");
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace opscope
