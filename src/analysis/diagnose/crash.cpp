#include "analysis/diagnose/crash.h"

#include "base/numbers.h"
#include "base/strings.h"
#include "trace/trace.h"

namespace opscope {
namespace {

OpPlace place_of_end(const Trace& trace, std::uint64_t steps) {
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

std::optional<CrashCause> crash_cause(const ProcessEnd& end) {
  const bool has_raised = end.error.empty()
                              ? end.state == RunState::kException
                              : end.state != RunState::kRecorderFailed && !end.was_interrupted_by_keyboard();
  if (has_raised) return CrashCause::kException;
  if (end.state == RunState::kKilled) return CrashCause::kVanished;
  if (end.state == RunState::kExited && end.exit_status != 0) return CrashCause::kExitStatus;
  const bool was_asked = is_one_of(end.signal, {"SIGTERM", "SIGINT", "SIGHUP"});
  return end.state == RunState::kSignal && !was_asked ? std::optional(CrashCause::kSignal) : std::nullopt;
}

std::optional<Finding> find_crash(const Trace& trace, const ProcessEnd& end) {
  const auto cause = crash_cause(end);
  if (!cause) return std::nullopt;
  const std::uint64_t last_op_ns = trace.ops.empty() ? 0 : trace.ops.back().start_ns;
  const std::uint64_t unix_ns = parse_number<std::uint64_t>(trace.property("started_unix_ns")).value_or(0) +
                                (trace.ending ? trace.ending->time_ns : last_op_ns);
  return Finding{{place_of_end(trace, end.steps)}, Crash{*cause, end, unix_ns}};
}

}  // namespace opscope
