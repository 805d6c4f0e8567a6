#include <algorithm>
#include <chrono>

#include "analysis/hang/missed_collective.h"
#include "base/numbers.h"
#include "trace/file_survey.h"
#include "trace/trace.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace {

std::optional<std::uint64_t> end_of(const Trace& trace, RunState state) {
  if (trace.ending) return trace.ending->time_ns;
  const auto start_ns = parse_number<std::int64_t>(trace.property("started_unix_ns"));
  if (!start_ns) return std::nullopt;
  auto end = std::chrono::system_clock::now();
  if (state != RunState::kRunning) {
    std::error_code error;
    const auto written = std::filesystem::last_write_time(exit_file_path(trace.folder), error);
    if (error) return std::nullopt;
    end = std::chrono::file_clock::to_sys(written);
  }
  return std::max<std::int64_t>(
      0, std::chrono::nanoseconds(end.time_since_epoch()).count() - std::max<std::int64_t>(*start_ns, 0));
}

}  // namespace

std::optional<RankTail> tail_of(const Trace& trace, const ProcessEnd& end) {
  if (trace.skips_steps()) return std::nullopt;
  RankTail tail{trace.rank, end};
  tail.has_dropped_steps = trace.properties.contains("dropped_steps");
  tail.end_ns = end_of(trace, end.state);
  tail.last_op = trace.ops.empty() ? OpPlace{.rank = trace.rank} : locate(trace, trace.ops.back());

  if (trace.stall) tail.stall = RankTail::Stall{trace.stall->time_ns};

  std::map<std::pair<StackId, OpTypeId>, std::shared_ptr<const OpPlace>> places;
  for (const Collective& call : trace.collectives) {
    auto& place = places[{call.stack, call.type}];
    if (!place) {
      place = std::make_shared<const OpPlace>(
          locate(trace, Op{.type = call.type, .stack = call.stack, .module = call.module, .phase = call.phase}));
    }
    const std::string name(trace.text(call.group));
    const RankTail::Call made{call.sequence, call.step, call.time_ns, call.elements, place};
    RankTail::Group& group = tail.groups[name];
    group.size = call.group_size;
    if (tail.stall && trace.stall && call.id > trace.stall->reached) {
      tail.stall->queued.try_emplace(name, made);
      continue;
    }
    if (tail.stall) tail.stall->group = name;
    group.calls.push_back(made);
    if (group.calls.size() > kLatestCollectives) group.calls.pop_front();
  }
  return tail;
}

std::optional<WarningKind> hang_blind_spot(const Trace& trace, RunState state) {
  if (state == RunState::kFinished || state == RunState::kExited || state == RunState::kStoppedOnNan)
    return std::nullopt;
  if (trace.skips_steps()) return WarningKind::kHangInSkippedSteps;
  const auto has = [&](OpRole role) { return std::ranges::count(trace.op_meanings, role, &OpMeaning::role) != 0; };
  if (has(OpRole::kSend) || has(OpRole::kReceive)) return WarningKind::kHangInSends;
  return has(OpRole::kCompiled) || has(OpRole::kGraphReplay) ? std::optional(WarningKind::kHangInCompiledCode)
                                                             : std::nullopt;
}

}  // namespace opscope
