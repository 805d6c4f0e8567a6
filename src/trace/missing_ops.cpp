#include "trace/missing_ops.h"

#include <fmt/core.h>

#include <algorithm>

namespace opscope {
namespace {

bool ends_too_early(const Trace& trace, std::optional<std::uint64_t> ended_step) {
  return lacks_last_ops(trace, trace.ops.empty() ? 0 : trace.ops.back().id,
                        trace.step_ends.empty() ? std::nullopt : std::optional(trace.step_ends.back().step),
                        ended_step);
}

std::string place_of_gap(const Trace& trace, const ReadScope& scope, std::optional<std::uint64_t> ended_step) {
  const std::vector<Op>& ops = trace.ops;
  const bool is_start = scope.steps.first == 0;
  if (scope.steps.end == StepRange::kOpenEnd && (is_start || !ops.empty()) && ends_too_early(trace, ended_step))
    return ops.empty() ? "all its ops" : fmt::format("the ops after step {}", ops.back().step);
  if (ops.empty() || trace.properties.contains("dropped_steps")) return "";
  if ((is_start || scope.last_op_before != 0) && ops.front().id > scope.last_op_before + 1)
    return fmt::format("the ops before step {}", ops.front().step);
  const auto gap = std::ranges::adjacent_find(ops, [](const Op& op, const Op& next) { return next.id != op.id + 1; });
  return gap == ops.end() ? "" : fmt::format("the ops between steps {} and {}", gap->step, std::next(gap)->step);
}

}  // namespace

bool lacks_last_ops(const Trace& index, OpId last_op, std::optional<std::uint64_t> last_end,
                    std::optional<std::uint64_t> ended_step) {
  if (const auto last = index.property("last_op"); !last.empty()) return last != std::to_string(last_op);
  return ended_step && !index.skips_steps() && last_end < ended_step;
}

std::string missing_ops_warning(const Trace& trace, const ReadScope& scope, std::optional<std::uint64_t> ended_step) {
  const std::string place = place_of_gap(trace, scope, ended_step);
  if (place.empty()) return "";
  return fmt::format("{} lacks {}: a step file is missing or cut short", trace.folder.string(), place);
}

}  // namespace opscope
