#include "report/html/op_choice.h"

#include <algorithm>
#include <functional>
#include <set>

#include "analysis/op_query.h"
#include "trace/trace.h"

namespace opscope::html {
namespace {

// Of all the room, for the slowest ops and again for the non-finite ones.
constexpr std::size_t kPartsOfRoom = 40;

std::vector<const Op*> slowest_ops(const Trace& trace, std::size_t most) {
  std::vector<const Op*> ops;
  ops.reserve(trace.ops.size());
  for (const Op& op : trace.ops) ops.push_back(&op);
  const auto end = ops.begin() + static_cast<std::ptrdiff_t>(std::min(most, ops.size()));
  std::ranges::partial_sort(ops, end, std::greater(), &Op::duration_ns);
  return {ops.begin(), end};
}

// The blamed op if it lies in the step that is shown, or else that step's middle.
std::size_t centre_of(const ProcessView& view) {
  const std::vector<Op>& ops = view.trace->ops;
  const Op* const blamed = view.blamed.empty() ? nullptr : view.trace->find_op(view.blamed.front());
  if (blamed != nullptr && blamed->step == view.step) return static_cast<std::size_t>(blamed - ops.data());
  const auto step = std::ranges::equal_range(ops, view.step, {}, &Op::step);
  return static_cast<std::size_t>(step.begin() - ops.begin()) + step.size() / 2;
}

}  // namespace

std::vector<const Op*> choose_ops(const ProcessView& view, std::size_t most) {
  const Trace& trace = *view.trace;
  std::set<const Op*> chosen;
  const auto take = [&](const Op* op) {
    if (op != nullptr && chosen.size() < most) chosen.insert(op);
  };
  for (const OpId id : view.blamed) take(trace.find_op(id));
  if (view.graph) {
    for (const GraphNode& node : view.graph->nodes) take(trace.find_op(node.op_id));
  }
  std::ranges::for_each(slowest_ops(trace, most / kPartsOfRoom), take);
  std::vector<const Op*> nonfinite = find_ops(trace, {.only_nonfinite = true});
  nonfinite.resize(std::min(nonfinite.size(), most / kPartsOfRoom));
  std::ranges::for_each(nonfinite, take);

  const std::size_t centre = centre_of(view);
  for (const bool only_its_step : {true, false}) {
    for (std::size_t distance = 0; distance <= trace.ops.size() && chosen.size() < most; ++distance) {
      for (const std::size_t i : {centre + distance, centre - distance}) {
        if (i < trace.ops.size() && (!only_its_step || trace.ops[i].step == view.step)) take(&trace.ops[i]);
      }
    }
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace opscope::html
