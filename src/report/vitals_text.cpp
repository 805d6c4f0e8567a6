#include <fmt/core.h>

#include <algorithm>

#include "base/sizes.h"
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

std::string ending_text(const ProcessVitals& process) {
  const std::string_view state = process.value("Run.state");
  const std::string steps = counted(process.count("Training.steps").value_or(0), "step");
  const std::string_view error = process.value("Run.error").substr(0, process.value("Run.error").find('\n'));
  if (state == "running") return fmt::format("is running, and has done {}.", steps);
  if (state == "finished") return fmt::format("finished after {}.", steps);
  if (state == "exception") return fmt::format("raised an exception after {}: {}", steps, error);
  if (state == "signal") return fmt::format("was ended by {} after {}.", process.value("Run.signal"), steps);
  if (state == "exited") return fmt::format("exited with status {} after {}.", process.value("Run.exit_status"), steps);
  if (state == "stopped_on_nan") return fmt::format("was stopped at a harmful NaN or Inf after {}.", steps);
  if (state == "recorder_failed") return fmt::format("was recorded for only {}: {}", steps, error);
  if (state == "killed") return fmt::format("died without a word after {}, as by SIGKILL or lack of memory.", steps);
  if (!process.damage.empty()) return fmt::format("had done {} where its record breaks off.", steps);
  return fmt::format("had done {} when last seen on {}; from here one cannot tell whether it still runs.", steps,
                     process.value("Host.name"));
}

std::optional<std::string> shown_vital(std::string_view key, std::string_view value) {
  if (key.starts_with("Process.") && key.ends_with("birth")) return std::nullopt;
  const auto bytes = key.find("_bytes") != std::string_view::npos ? as_count(value) : std::nullopt;
  return bytes ? size_text(*bytes) : std::string(value);
}

std::string vitals_text(std::span<const ProcessVitals> processes) {
  std::string text;
  for (const ProcessVitals& process : processes) text += printable(process.name + " " + ending_text(process)) + "\n";
  const ProcessVitals& first = processes.front();
  text += (processes.size() > 1 ? "\n" + first.name + ":\n" : "\n") + table(first, nullptr);
  for (const ProcessVitals& other : processes.subspan(1)) {
    text += fmt::format("\n{}, where it differs:\n{}", other.name, table(other, &first));
  }
  return text;
}

}  // namespace opscope
