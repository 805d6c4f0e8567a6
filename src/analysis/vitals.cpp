#include "analysis/vitals.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "base/error.h"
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

bool is_setting(std::string_view key) {
  constexpr std::string_view kIncidental[] = {"Environment.SLURM_JOB_ID", "Environment.TORCHELASTIC_RESTART_COUNT"};
  constexpr std::string_view kPrefixes[] = {"Version.",           "Settings.",         "Optimizer.",
                                            "Environment.",       "CUDA.used",         "CUDA.device",
                                            "Host.cpu",           "Run.git_commit",    "Dataloader.batch_size",
                                            "Dataloader.workers", "Dataloader.sampler"};
  return std::ranges::count(kIncidental, key) == 0 &&
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

}  // namespace

std::string_view ProcessVitals::value(std::string_view key) const {
  const auto found = vitals.find(key);
  return found == vitals.end() ? std::string_view() : found->second;
}

std::optional<std::uint64_t> ProcessVitals::count(std::string_view key) const { return as_count(value(key)); }

std::optional<std::uint64_t> as_count(std::string_view text) {
  std::uint64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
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
  if (!process.damage.empty() && present_state != "running" && process.value("Run.state") == "running")
    process.vitals["Run.state"] = "unknown";
  if (exit) apply_exit(*exit, process);
  if (process.value("Run.state") == "running") process.vitals["Run.state"] = present_state;
  return process;
}

ProcessVitals vitals_of(const Trace& trace) {
  try {
    return trace.is_dump() ? ProcessVitals{} : read_process_vitals({.rank = trace.rank, .path = trace.folder});
  } catch (const Error& error) {
    return {.rank = trace.rank, .damage = error.what()};
  }
}

std::vector<Contrast> differing_settings(const Trace& reference, const Trace& candidate) {
  const auto [theirs, their_damage] = read_vitals_file(reference.folder);
  const auto [ours, our_damage] = read_vitals_file(candidate.folder);
  // What a damaged file has lost would look like a difference.
  if (theirs.empty() || ours.empty() || !their_damage.empty() || !our_damage.empty()) return {};
  std::set<std::string_view> keys;
  for (const Vitals* vitals : {&theirs, &ours}) {
    for (const auto& [key, value] : *vitals) keys.insert(key);
  }
  const auto value_in = [](const Vitals& vitals, std::string_view key) {
    const auto found = vitals.find(key);
    return found == vitals.end() ? "not set" : found->second;
  };
  std::vector<Contrast> contrasts;
  for (const std::string_view key : keys) {
    Contrast contrast{std::string(key), value_in(theirs, key), value_in(ours, key)};
    if (is_setting(key) && contrast.reference != contrast.candidate) contrasts.push_back(std::move(contrast));
  }
  return contrasts;
}

}  // namespace opscope
