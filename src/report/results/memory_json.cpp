#include "report/results/finding_json.h"
#include "report/results/memory_report.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

Json categories_json(const CategoryBytes& bytes) {
  Json json;
  for (std::size_t i = 0; i < bytes.bytes.size(); ++i) json[std::string(kMemoryCategoryNames[i])] = bytes.bytes[i];
  return json;
}

// The file, line, function and source; null for what no line made.
Json line_json(const OpPlace& place) {
  const SourceFrame* const line = place.line();
  if (line == nullptr) return {};
  return {{"file", line->file}, {"line", line->line}, {"function", line->function}, {"source", line->source}};
}

Json tensor_json(const LiveTensor& live) {
  Json json{{"bytes", live.bytes},
            {"category", kMemoryCategoryNames[static_cast<std::size_t>(live.category)]},
            {"name", nullptr},
            {"dtype", nullptr},
            {"shape", nullptr},
            {"op", live.place.name},
            {"frame", line_json(live.place)}};
  if (!live.tensor) return json;
  if (!live.tensor->name.empty()) json["name"] = live.tensor->name;
  json["dtype"] = traits(live.tensor->dtype).name;
  json["shape"] = live.tensor->shape;
  return json;
}

Json snapshot_json(const MemorySnapshot& snapshot) {
  Json json{{"bytes", snapshot.bytes.total()}};
  json.update(json_of(snapshot.place));
  json["categories"] = categories_json(snapshot.bytes);
  Json modules = Json::array();
  for (const ModuleMemory& module : snapshot.modules) {
    modules.push_back(
        {{"module", module.path}, {"bytes", module.bytes.total()}, {"categories", categories_json(module.bytes)}});
  }
  json["modules"] = std::move(modules);
  Json lines = Json::array();
  for (const LineMemory& line : snapshot.lines) {
    lines.push_back({{"frame", line_json(line.place)},
                     {"bytes", line.bytes.total()},
                     {"tensors", line.tensors},
                     {"categories", categories_json(line.bytes)}});
  }
  json["lines"] = std::move(lines);
  Json tensors = Json::array();
  for (const LiveTensor& live : snapshot.largest_tensors) tensors.push_back(tensor_json(live));
  json["largest_tensors"] = std::move(tensors);
  return json;
}

Json device_json(const DeviceMemory& device) {
  Json steps = Json::array();
  for (const StepMemory& step : device.steps) {
    steps.push_back(
        {{"step", step.step}, {"start_bytes", step.start.bytes.total()}, {"peak_bytes", step.peak.bytes.total()}});
  }
  return {{"rank", device.rank},
          {"process", device.process},
          {"device", device.device},
          {"dry_run", device.is_dry_run},
          {"peak", snapshot_json(device.peak)},
          {"out_of_memory", device.out_of_memory ? snapshot_json(*device.out_of_memory) : Json()},
          {"last", device.last ? snapshot_json(*device.last) : Json()},
          {"kept_for_backward", device.kept_for_backward},
          {"steps", std::move(steps)}};
}

// A device is shown as a process, with a counter for each category, a row of steps and a row for each thread's ops.
class Timeline {
 public:
  void add(const DeviceMemory& device) {
    ++process_;
    name("process_name", kStepsRow, device.process + " " + device.device);
    name("thread_name", kStepsRow, "steps");
    last_.reset();
    for (std::size_t i = 0; i < device.steps.size(); ++i) {
      const StepMemory& step = device.steps[i];
      const bool is_detailed = step.step == device.peak.place.step;
      const std::vector<MemorySample> samples = is_detailed ? device.timeline : std::vector{step.start, step.peak};
      for (const MemorySample& sample : samples) count(sample, step.has_categories);
      const bool has_next = i + 1 < device.steps.size() && device.steps[i + 1].step == step.step + 1;
      const std::uint64_t end_ns = has_next ? device.steps[i + 1].start.time_ns : samples.back().time_ns;
      slice("step " + std::to_string(step.step), kStepsRow, step.start.time_ns, end_ns - step.start.time_ns,
            {{"peak_bytes", step.peak.bytes.total()}});
    }
    for (const OpSpan& op : device.ops) {
      slice(op.name, kStepsRow + 1 + op.thread, op.start_ns, op.duration_ns, {{"module", op.module}});
    }
    mark("peak", device.peak);
    if (device.out_of_memory) mark("out of memory", *device.out_of_memory);
  }

  std::string text() const { return "{\"traceEvents\": [\n" + events_ + "\n]}\n"; }

 private:
  static constexpr std::uint32_t kStepsRow = 1;

  void emit(std::string_view type, std::string_view name, std::uint32_t row, std::uint64_t time_ns, Json rest) {
    // Threads are told apart by their number alone, whichever process they are in.
    constexpr std::uint32_t kRowsPerProcess = 100'000;
    rest.update({{"ph", type},
                 {"name", name},
                 {"pid", process_},
                 {"tid", std::uint64_t{process_} * kRowsPerProcess + row},
                 {"ts", microseconds(time_ns)}});
    events_.append(events_.empty() ? "" : ",\n").append(serialize(rest, -1));
  }

  static double microseconds(std::uint64_t time_ns) { return static_cast<double>(time_ns) / 1000; }

  void name(std::string_view what, std::uint32_t row, const std::string& name) {
    emit("M", what, row, 0, {{"args", {{"name", name}}}});
  }

  void slice(std::string_view name, std::uint32_t row, std::uint64_t start_ns, std::uint64_t length_ns, Json details) {
    emit("X", name, row, start_ns, {{"dur", microseconds(length_ns)}, {"args", std::move(details)}});
  }

  void mark(std::string_view name, const MemorySnapshot& snapshot) {
    emit("i", name, kStepsRow, snapshot.time_ns, {{"s", "p"}, {"args", categories_json(snapshot.bytes)}});
  }

  void count(const MemorySample& sample, bool has_categories) {
    emit("C", "total", kStepsRow, sample.time_ns, {{"args", {{"bytes", sample.bytes.total()}}}});
    if (!has_categories) return;
    for (std::size_t i = 0; i < kMemoryCategoryNames.size(); ++i) {
      if (last_ && last_->bytes[i] == sample.bytes.bytes[i]) continue;
      emit("C", kMemoryCategoryNames[i], kStepsRow, sample.time_ns, {{"args", {{"bytes", sample.bytes.bytes[i]}}}});
    }
    last_ = sample.bytes;
  }

  std::uint32_t process_ = 0;
  std::optional<CategoryBytes> last_;
  std::string events_;
};

}  // namespace

std::string memory_json(const MemoryUse& use) {
  Json findings = Json::array();
  Json devices = Json::array();
  for (const DeviceMemory& device : use.devices) {
    for (const Finding& finding : device.findings) findings.emplace_back(json_of(finding))["device"] = device.device;
    devices.push_back(device_json(device));
  }
  return serialize({{"findings", findings}, {"devices", devices}, {"warnings", warning_texts(use.warnings)}}, 2) + "\n";
}

std::string memory_timeline(const MemoryUse& use) {
  Timeline timeline;
  for (const DeviceMemory& device : use.devices) timeline.add(device);
  return timeline.text();
}

}  // namespace opscope
