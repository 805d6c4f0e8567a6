#include <fmt/core.h>

#include <algorithm>

#include "base/numbers.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "report/text.h"
#include "report/vitals_report.h"

namespace opscope {
namespace {

// What a reader wants first when a job has died. The program's own vitals come right after Run and Training.
constexpr std::string_view kGroups[] = {"Run",      "Training", "",        "Memory", "Dataloader",  "Optimizer",
                                        "Settings", "CUDA",     "Version", "Host",   "Environment", "Process"};

std::ptrdiff_t place_of(std::string_view key) {
  const auto* found = std::ranges::find(kGroups, key.substr(0, key.find('.')));
  return (found != std::end(kGroups) ? found : std::ranges::find(kGroups, "")) - kGroups;
}

std::string table(const ProcessVitals& process, const ProcessVitals* known) {
  std::vector<std::string_view> keys;
  std::size_t width = 0;
  for (const auto& [key, value] : process.vitals) {
    if (!shown_vital(key, value) || (known != nullptr && known->vitals.contains(key) && known->value(key) == value)) {
      continue;
    }
    keys.push_back(key);
    width = std::max(width, key.size());
  }
  std::ranges::stable_sort(keys, {}, place_of);
  constexpr std::size_t kWidestKey = 40;
  std::string text;
  for (const std::string_view key : keys) {
    text += fmt::format("  {:{}}  {}\n", printable(key), std::min(width, kWidestKey),
                        printable(shown_vital(key, process.value(key)).value_or("")));
  }
  return text;
}

}  // namespace

std::string ending_text(const ProcessEnd& end) {
  const std::string steps = counted(end.steps, "step");
  switch (end.state) {
    case RunState::kRunning: return fmt::format("is running, and has done {}.", steps);
    case RunState::kFinished: return fmt::format("finished after {}.", steps);
    case RunState::kException: return fmt::format("raised an exception after {}: {}", steps, first_line(end.error));
    case RunState::kSignal: return fmt::format("was ended by {} after {}.", end.signal, steps);
    case RunState::kExited: return fmt::format("exited with status {} after {}.", end.exit_status, steps);
    case RunState::kStoppedOnNan: return fmt::format("was stopped at a harmful NaN or Inf after {}.", steps);
    case RunState::kRecorderFailed: return fmt::format("was recorded for only {}: {}", steps, first_line(end.error));
    case RunState::kKilled: return fmt::format("died without a word after {}, as by SIGKILL or lack of memory.", steps);
    case RunState::kNotStated:
    case RunState::kUnknown: break;
  }
  if (end.is_damaged) return fmt::format("had done {} where its record breaks off.", steps);
  return fmt::format("had done {} when last seen on {}; from here one cannot tell whether it still runs.", steps,
                     end.host);
}

std::string crash_text(CrashCause cause, const ProcessEnd& end) {
  switch (cause) {
    case CrashCause::kException: return "raised " + (end.error.empty() ? "an exception" : end.error);
    case CrashCause::kSignal: return "was ended by " + end.signal;
    case CrashCause::kExitStatus: return fmt::format("exited with status {}", end.exit_status);
    case CrashCause::kVanished: break;
  }
  return "died without a word, as by SIGKILL or for lack of memory";
}

std::optional<std::string> shown_vital(std::string_view key, std::string_view value) {
  if (key.starts_with("Process.") && key.ends_with("birth")) return std::nullopt;
  const auto bytes = key.find("_bytes") != std::string_view::npos ? parse_number<std::uint64_t>(value) : std::nullopt;
  return bytes ? size_text(*bytes) : std::string(value);
}

std::string vitals_text(std::span<const ProcessVitals> processes) {
  std::string text;
  for (const ProcessVitals& process : processes)
    text += printable(process.name + " " + ending_text(process.end())) + "\n";
  const ProcessVitals& first = processes.front();
  text += (processes.size() > 1 ? "\n" + first.name + ":\n" : "\n") + table(first, nullptr);
  for (const ProcessVitals& other : processes.subspan(1)) {
    text += fmt::format("\n{}, where it differs:\n{}", other.name, table(other, &first));
  }
  return text;
}

}  // namespace opscope
