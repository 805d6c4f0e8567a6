#include "analysis/crash.h"

#include <fmt/core.h>

#include "analysis/vitals.h"
#include "trace/trace.h"

namespace opscope {
namespace {

// A job may hang after an exception until it is killed, and then has the error and the signal.
std::string_view error_of(const ProcessVitals& process) {
  const std::string_view state = process.value("Run.state");
  return state == "recorder_failed" || process.value("Run.error").starts_with("KeyboardInterrupt")
             ? ""
             : process.value("Run.error");
}

OpPlace place_of_end(const Trace& trace, const ProcessVitals& process) {
  const std::uint64_t steps = process.count("Training.steps").value_or(0);
  OpPlace place{.rank = trace.rank, .step = steps};
  if (trace.ending && trace.ending->stack != 0) {
    place.stack = locate(trace, Op{.stack = trace.ending->stack}).stack;
    return place;
  }
  // An op of a much earlier step says nothing of where the end came.
  if (trace.ops.empty() || trace.ops.back().step + 1 < steps) return place;
  place = locate(trace, trace.ops.back());
  place.step = steps;
  return place;
}

}  // namespace

std::optional<CrashKind> crash_kind(const ProcessVitals& process) {
  const std::string_view state = process.value("Run.state");
  const std::string_view signal = process.value("Run.signal");
  if (!error_of(process).empty() || (state == "exception" && process.value("Run.error").empty()))
    return CrashKind::kException;
  if (state == "killed") return CrashKind::kVanished;
  if (state == "exited" && process.count("Run.exit_status") != 0) return CrashKind::kExitStatus;
  const bool was_asked = signal == "SIGTERM" || signal == "SIGINT" || signal == "SIGHUP";
  return state == "signal" && !was_asked ? std::optional(CrashKind::kSignal) : std::nullopt;
}

std::optional<Crash> find_crash(const Trace& trace, const ProcessVitals& process) {
  const auto kind = crash_kind(process);
  if (!kind) return std::nullopt;
  Crash crash{.kind = *kind, .place = place_of_end(trace, process)};
  crash.is_last_op = crash.place.id != 0;
  const std::uint64_t time_ns = trace.ending        ? trace.ending->time_ns
                                : trace.ops.empty() ? 0
                                                    : trace.ops.back().start_ns;
  crash.unix_ns = as_count(trace.property("started_unix_ns")).value_or(0) + time_ns;
  const std::string_view error = error_of(process);
  switch (*kind) {
    case CrashKind::kException:
      crash.name = error.substr(0, error.find_first_of(":\n"));
      crash.explanation = fmt::format("raised {}", error.empty() ? "an exception" : error);
      break;
    case CrashKind::kSignal:
      crash.name = process.value("Run.signal");
      crash.explanation = "was ended by " + crash.name;
      break;
    case CrashKind::kExitStatus:
      crash.name = process.value("Run.exit_status");
      crash.explanation = "exited with status " + crash.name;
      break;
    case CrashKind::kVanished: crash.explanation = "died without a word, as by SIGKILL or for lack of memory"; break;
  }
  return crash;
}

}  // namespace opscope
