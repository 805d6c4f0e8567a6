#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/selection.h"
#include "report/html/sections.h"
#include "report/op_text.h"
#include "report/text.h"
#include "report/thinning.h"
#include "trace/trace.h"

namespace opscope::html {
namespace {

constexpr std::size_t kMostDevices = 4;
constexpr std::size_t kMostPeakRows = 8;

// How far an error exceeds what was expected.
double surprise(const TensorError& row) {
  if (row.is_finding) return std::nan("");
  const double ratio = row.error / (row.expected.value_or(0) + 1e-30);
  return std::isnan(ratio) ? HUGE_VAL : ratio;
}

Json timeline_rows(const std::vector<MemorySample>& timeline, std::size_t most, Pools& pools) {
  const auto total = [&](std::size_t i) { return static_cast<double>(timeline[i].bytes.total()); };
  Json rows = Json::array();
  for (const std::size_t i : highest_of_stretches(timeline.size(), most, total)) {
    rows.push_back({i, pools.text(to_string(timeline[i].phase)), timeline[i].bytes.bytes});
  }
  return packed({"position", "@phase", "bytes"}, std::move(rows));
}

Json device_data(const DeviceMemory& device, std::size_t points, Pools& pools) {
  const MemorySnapshot& peak = device.peak;
  Json lines = Json::array();
  for (const LineMemory& line : std::span(peak.lines).first(std::min(peak.lines.size(), kMostPeakRows))) {
    lines.push_back({pools.frame(line.place.line()), line.tensors, line.bytes.bytes});
  }
  Json modules = Json::array();
  for (const ModuleMemory& module : std::span(peak.modules).first(std::min(peak.modules.size(), kMostPeakRows))) {
    modules.push_back({pools.text(module.path), module.bytes.bytes});
  }
  return {{"device", printable(device.device)},
          {"step", peak.place.step},
          {"phase", to_string(peak.place.phase)},
          {"location", location_text(peak.place)},
          {"peak", peak.bytes.bytes},
          {"timeline", timeline_rows(device.timeline, points, pools)},
          {"lines", packed({"line", "tensors", "bytes"}, std::move(lines))},
          {"modules", packed({"@module", "bytes"}, std::move(modules))}};
}

}  // namespace

Json error_data(const ProcessView& view, const SizeBudget& budget, Pools& pools) {
  std::vector<const TensorError*> measured;
  const Trace& trace = *view.trace;
  for (const TensorError& row : view.errors) {
    const Op* const op = trace.find_op(row.op);
    if (op != nullptr && op->step == view.step) measured.push_back(&row);
  }
  Json rows = Json::array();
  const auto score = [&](std::size_t i) { return surprise(*measured[i]); };
  for (const std::size_t i : highest_of_stretches(measured.size(), budget.points, score)) {
    const TensorError& row = *measured[i];
    const Op& op = *trace.find_op(row.op);
    rows.push_back({i, op.id, pools.text(to_string(op.phase)), pools.text(short_op_name(trace.name(op))),
                    pools.text(trace.text(trace.modules[op.module].path)), brief(row.error), brief(row.expected),
                    row.is_finding});
  }
  Json data{{"points", packed({"position", "op", "@phase", "@name", "@module", "error", "expected", "is_finding"},
                              std::move(rows))}};
  if (measured.size() > budget.points) {
    data["note"] = fmt::format("Of {}, the one that most exceeds its noise in each of {} stretches is drawn.",
                               counted(measured.size(), "tensor"), with_commas(budget.points));
  }
  return data;
}

Json memory_data(const ProcessView& view, const SizeBudget& budget, Pools& pools) {
  const std::vector<DeviceMemory>& all = view.memory.devices;
  const auto shown = std::span(all).first(std::min(all.size(), kMostDevices));
  Json data{{"categories", kMemoryCategoryNames}, {"devices", Json::array()}};
  std::string note;
  for (const DeviceMemory& device : shown) {
    const std::size_t points = budget.points / 2 / shown.size();
    data["devices"].push_back(device_data(device, points, pools));
    if (device.timeline.size() > points) note = "The curve shows the highest point of each stretch of allocations. ";
  }
  if (shown.size() < all.size()) note += fmt::format("`opscope memory` has all {} devices.", all.size());
  data["note"] = note;
  return data;
}

}  // namespace opscope::html
