#include "analysis/memory/memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/memory/leaks.h"
#include "analysis/memory/ledger.h"
#include "analysis/memory/replay.h"
#include "analysis/memory/snapshot.h"

namespace opscope {
namespace {

// Fake tensors have their storage there too.
bool is_plain_meta(const Trace& trace, const Layout& layout) {
  return trace.text(layout.device) == "meta" && trace.text(layout.special) != "fake";
}

// Whether the program runs a model on the meta device, to size it, and none for real.
bool runs_only_on_meta(const Trace& trace) {
  bool runs_on_meta = false;
  for (const Op& op : trace.ops) {
    const bool is_model_work = op.module != 0 || op.created_node != 0 || op.phase == Phase::kBackward;
    const Value* const result = op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
    if (!is_model_work || result == nullptr || result->origin != Origin::kComputed || op.inputs.empty()) continue;
    const Layout& layout = trace.layout(*result);
    const bool is_meta = is_plain_meta(trace, layout);
    if (!is_meta && is_floating(layout.dtype) && trace.element_count(*result) > 1) return false;
    runs_on_meta |= is_meta;
  }
  return runs_on_meta;
}

// A dry run counts all devices as one, but a skeleton that waits for its weights takes no memory on any.
void drop_skeleton(const Trace& trace, std::vector<MemoryBlock>& blocks) {
  if (runs_only_on_meta(trace)) return;
  std::map<StorageId, bool> is_skeleton;
  for (const Value& value : trace.values)
    is_skeleton.try_emplace(value.storage, true).first->second &= is_plain_meta(trace, trace.layout(value));
  std::erase_if(blocks,
                [&](const MemoryBlock& block) { return block.made.storage != 0 && is_skeleton[block.made.storage]; });
}

class DeviceAnalysis {
 public:
  // `ledger` is null unless the trace is its excerpt.
  DeviceAnalysis(const Trace& trace, TextId device, StepRange range, const MemoryLedger* ledger)
      : trace_(trace), device_(device), range_(range), ledger_(ledger), blocks_(find_blocks(trace, device)) {
    if (device == kAnyDevice) drop_skeleton(trace, blocks_);
    if (ledger != nullptr) ledger->add_lasting_blocks(device, blocks_);
    classify(trace, blocks_);
    if (ledger != nullptr) ledger->classify_by_likeness(blocks_);
  }

  std::optional<DeviceMemory> run() && {
    const MemoryBlock* const at_peak = follow_steps(blocks_, range_, result_.steps);
    if (ledger_ != nullptr) ledger_->add_unread_steps(device_, result_.steps);
    if (at_peak == nullptr) return std::nullopt;
    result_.rank = trace_.rank;
    result_.device = device_ == kAnyDevice ? "meta" : trace_.text(device_);
    result_.counts_workspaces = result_.device == "cpu" || trace_.properties.contains("allocator of " + result_.device);
    result_.peak = take_snapshot(trace_, blocks_, at_peak->made.time_ns, op_of(trace_, at_peak->made));
    result_.peak.place.step = at_peak->made.step;
    result_.findings = find_leaks(trace_, blocks_, result_.steps);
    draw_timeline(at_peak->made.step);
    count_kept_for_backward(at_peak->made.step);
    look_at_the_end();
    return std::move(result_);
  }

 private:
  void draw_timeline(std::uint64_t step) {
    const auto shown = std::ranges::lower_bound(result_.steps, step, {}, &StepMemory::step);
    if (shown == result_.steps.end()) return;
    const std::uint64_t end_ns = shown + 1 == result_.steps.end() ? MemoryBlock::kNever : shown[1].start.time_ns;
    std::vector<MemorySample>& timeline = result_.timeline = {shown->start};
    replay(blocks_, [&](const MemoryBlock& block, bool is_allocation, const CategoryBytes& live) {
      const std::uint64_t time_ns = is_allocation ? block.made.time_ns : block.end_ns;
      if (time_ns <= shown->start.time_ns || time_ns > end_ns) return;
      timeline.push_back({time_ns, is_allocation ? block.made.phase : timeline.back().phase, live});
    });
    for (const Op& op : trace_.ops) {
      if (op.step != step || trace_.kind(op) == OpKind::kView) continue;
      result_.ops.push_back({std::string(trace_.name(op)), std::string(trace_.text(trace_.modules[op.module].path)),
                             op.thread, op.start_ns, op.duration_ns});
    }
  }

  // Of several backward passes in the step, the one that keeps the most.
  void count_kept_for_backward(std::uint64_t step) {
    std::vector<const MemoryBlock*> kept;
    for (const MemoryBlock& block : blocks_) {
      if (block.is_kept_for_backward && block.made.step == step) kept.push_back(&block);
    }
    std::uint64_t most = 0;
    for (const BackwardStart& start : find_backward_starts(trace_)) {
      if (start.step != step) continue;
      std::map<std::string, std::uint64_t> by_module;
      std::uint64_t total = 0;
      for (const MemoryBlock* block : kept) {
        if (!block->is_alive_at(start.time_ns)) continue;
        by_module[std::string(block->module)] += block->made.bytes;
        total += block->made.bytes;
      }
      if (total > std::exchange(most, std::max(most, total))) result_.kept_for_backward = std::move(by_module);
    }
  }

  void note_out_of_memory(std::optional<std::uint64_t> requested_bytes, std::uint64_t time_ns, const Op& op) {
    // The exception that ended the program stands for an earlier refusal.
    if (result_.out_of_memory) result_.findings.pop_back();
    const MemorySnapshot& alive = result_.out_of_memory.emplace(take_snapshot(trace_, blocks_, time_ns, op));
    result_.findings.push_back({{alive.place}, OutOfMemory{requested_bytes, alive.bytes.total()}});
  }

  void look_at_the_end() {
    for (const Allocation& refused : trace_.allocations | std::views::reverse) {
      if (refused.kind != AllocationKind::kRefused || refused.device != device_ || !range_.contains(refused.step)) {
        continue;
      }
      // A convolution, for one, tries smaller and smaller workspaces.
      if (const Op* op = trace_.find_op(refused.op); op != nullptr && !op->threw) continue;
      note_out_of_memory(refused.bytes, refused.time_ns, op_of(trace_, refused));
      break;
    }
    const Allocation& newest = blocks_.back().made;
    if (!range_.contains(trace_.allocations.back().step)) return;
    if (!trace_.ending) {
      result_.last = take_snapshot(trace_, blocks_, newest.time_ns, op_of(trace_, newest));
    } else if (const Op* op = op_that_ran_out_of_device_memory()) {
      note_out_of_memory(std::nullopt, op->start_ns, *op);
    }
  }

  // If a device's allocator reports nothing, its refusal is known from the exception that ended the program.
  const Op* op_that_ran_out_of_device_memory() const {
    const bool is_about_memory = trace_.ending && trace_.ending->outcome == Outcome::kException &&
                                 trace_.ending->message.find("OutOfMemoryError") != std::string_view::npos;
    if (!is_about_memory || trace_.text(device_) == "cpu") return nullptr;
    const auto latest_first = trace_.ops | std::views::reverse;
    const auto thrower = std::ranges::find_if(latest_first, &Op::threw);
    if (thrower == latest_first.end()) return nullptr;
    const bool was_reported = std::ranges::any_of(trace_.allocations, [&](const Allocation& allocation) {
      return allocation.kind == AllocationKind::kRefused && allocation.op == thrower->id;
    });
    return was_reported ? nullptr : &*thrower;
  }

  const Trace& trace_;
  TextId device_;
  StepRange range_;
  const MemoryLedger* ledger_;
  std::vector<MemoryBlock> blocks_;
  DeviceMemory result_;
};

Warnings warnings_of(const Trace& trace) {
  Warnings warnings = reader_warnings(trace.warnings);
  if (trace.ending && trace.ending->outcome == Outcome::kRecorderFailed)
    warnings.push_back(
        {.kind = WarningKind::kStoppedEarly, .rank = trace.rank, .text = std::string(trace.ending->message)});
  if (trace.ending && trace.ending->outcome == Outcome::kException && trace.is_dry_run())
    warnings.push_back({WarningKind::kDryRunRaised});
  if (trace.skips_steps() || trace.skips_ops())
    warnings.push_back({.kind = WarningKind::kMemoryFiltered, .text = std::string(trace.filters())});
  if (trace.properties.contains("dropped_steps")) warnings.push_back({WarningKind::kPeakOfKeptSteps});
  return warnings;
}

MemoryUse analyze_devices(const Trace& trace, StepRange steps, const MemoryLedger* ledger) {
  MemoryUse use{.warnings = warnings_of(trace)};
  const bool is_dry_run = trace.is_dry_run();
  std::set<TextId> devices;
  for (const Allocation& allocation : trace.allocations) devices.insert(is_dry_run ? kAnyDevice : allocation.device);
  const bool sizes_on_meta = is_dry_run || runs_only_on_meta(trace);
  for (const TextId id : devices) {
    // A skeleton that waits for its weights takes no memory.
    if (!sizes_on_meta && trace.text(id) == "meta" && devices.size() > 1) continue;
    std::optional<DeviceMemory> device = DeviceAnalysis(trace, id, steps, ledger).run();
    if (!device) continue;
    device->is_dry_run = sizes_on_meta && device->device == "meta";
    use.devices.push_back(std::move(*device));
  }
  std::ranges::stable_sort(use.devices, std::greater(),
                           [](const DeviceMemory& device) { return device.peak.bytes.total(); });
  return use;
}

}  // namespace

std::uint64_t CategoryBytes::total() const { return std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{0}); }

bool MemoryUse::has_findings() const {
  return std::ranges::any_of(devices, [](const DeviceMemory& device) { return !device.findings.empty(); });
}

MemoryUse analyze_memory(const Trace& trace, StepRange steps) { return analyze_devices(trace, steps, nullptr); }

MemoryUse analyze_memory(const Survey& survey, StepRange steps) {
  const MemoryLedger ledger(survey, steps);
  return analyze_devices(ledger.excerpt().read({.with_memory = true}), steps, &ledger);
}

}  // namespace opscope
