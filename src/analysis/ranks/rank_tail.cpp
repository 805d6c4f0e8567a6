#include <algorithm>
#include <charconv>
#include <chrono>

#include "analysis/ranks/stall.h"
#include "analysis/vitals.h"
#include "trace/trace.h"

namespace opscope {
namespace {

std::optional<std::uint64_t> end_of(const Trace& trace, std::string_view state) {
  if (trace.ending) return trace.ending->time_ns;
  const auto started = trace.property("started_unix_ns");
  if (started.empty()) return std::nullopt;
  std::int64_t start_ns = 0;
  std::from_chars(started.data(), started.data() + started.size(), start_ns);
  auto end = std::chrono::system_clock::now();
  if (state != "running") {
    std::error_code error;
    const auto written = std::filesystem::last_write_time(exit_file_path(trace.folder), error);
    if (error) return std::nullopt;
    end = std::chrono::file_clock::to_sys(written);
  }
  return std::max<std::int64_t>(
      0, std::chrono::nanoseconds(end.time_since_epoch()).count() - std::max<std::int64_t>(start_ns, 0));
}

}  // namespace

std::optional<RankTail> tail_of(const Trace& trace, const ProcessVitals& process) {
  constexpr std::size_t kCallsKept = 512;
  if (trace.skips_steps()) return std::nullopt;
  RankTail tail{trace.rank, std::string(process.value("Run.state")), std::string(process.value("Run.error"))};
  tail.was_interrupted =
      tail.error.starts_with("KeyboardInterrupt") ||
      (tail.state == "signal" && process.value("Run.signal") != "SIGKILL" && process.value("Run.signal") != "SIGSEGV");
  if (tail.state == "signal") tail.error = process.value("Run.signal");
  tail.has_dropped_steps = trace.properties.contains("dropped_steps");
  tail.end_ns = end_of(trace, tail.state);
  tail.last_op = trace.ops.empty() ? OpPlace{.rank = trace.rank} : locate(trace, trace.ops.back());

  std::map<std::pair<StackId, OpTypeId>, std::shared_ptr<const OpPlace>> places;
  for (const Collective& call : trace.collectives) {
    auto& place = places[{call.stack, call.type}];
    if (!place) {
      place = std::make_shared<const OpPlace>(
          locate(trace, Op{.type = call.type, .stack = call.stack, .module = call.module, .phase = call.phase}));
    }
    RankTail::Group& group = tail.groups[std::string(trace.text(call.group))];
    group.size = call.group_size;
    group.calls.push_back({call.sequence, call.step, call.time_ns, call.elements, place});
    if (group.calls.size() > kCallsKept) group.calls.pop_front();
  }
  return tail;
}

std::string hang_blind_spot(const Trace& trace, const ProcessVitals& process) {
  const std::string_view state = process.value("Run.state");
  if (state == "finished" || state == "exited" || state == "stopped_on_nan") return "";
  if (trace.skips_steps()) return "not all steps were recorded";
  const auto has = [&](OpRole role) { return std::ranges::count(trace.op_meanings, role, &OpMeaning::role) != 0; };
  if (has(OpRole::kSend) || has(OpRole::kReceive)) return "sends and receives are not matched";
  return has(OpRole::kCompiled) ? "compiled code is not seen" : "";
}

}  // namespace opscope
