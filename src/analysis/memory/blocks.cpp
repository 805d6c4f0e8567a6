#include "analysis/memory/blocks.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace opscope {
namespace {

class BlockFinder {
 public:
  BlockFinder(const Trace& trace, TextId device, std::vector<MemoryBlock> alive)
      : trace_(trace), device_(device), blocks_(std::move(alive)) {
    for (std::size_t i = 0; i < blocks_.size(); ++i) live_[blocks_[i].made.storage] = {i, blocks_[i].made.time_ns};
  }

  std::vector<MemoryBlock> find() && {
    auto release = trace_.releases.begin();
    const auto release_until = [&](std::uint64_t time_ns) {
      for (; release != trace_.releases.end() && release->time_ns < time_ns; ++release) take(*release);
    };
    for (const Allocation& allocation : trace_.allocations) {
      if (census_ != nullptr && allocation.time_ns != census_->time_ns) end_census();
      release_until(allocation.time_ns);
      if (allocation.kind == AllocationKind::kCarried) census_ = &allocation;
      if (allocation.device == device_ || device_ == kAnyDevice) take(allocation);
    }
    if (census_ != nullptr) end_census();
    release_until(MemoryBlock::kNever);
    backdate_old_tensors();
    return std::move(blocks_);
  }

 private:
  struct Live {
    std::size_t index;
    std::uint64_t seen_ns;
  };

  void take(const Allocation& allocation) {
    if (allocation.kind == AllocationKind::kRefused) return;
    const bool is_adopted = allocation.kind == AllocationKind::kAdopted;
    const auto known = live_.find(is_adopted ? allocation.replaces : allocation.storage);
    if (known != live_.end() && is_adopted) {
      const std::size_t index = known->second.index;
      live_.erase(known);
      adopt(index, allocation);
    } else if (known != live_.end() && allocation.kind == AllocationKind::kCarried) {
      known->second.seen_ns = allocation.time_ns;
    } else {
      take(Release{allocation.storage, allocation.step, allocation.time_ns});
      live_[allocation.storage] = {blocks_.size(), allocation.time_ns};
      blocks_.push_back({.made = allocation});
    }
  }

  void adopt(std::size_t index, const Allocation& allocation) {
    take(Release{allocation.storage, allocation.step, allocation.time_ns});
    Allocation& made = blocks_[index].made;
    const Allocation before = std::exchange(made, allocation);
    made.step = before.step;
    made.time_ns = before.time_ns;
    made.kind = before.kind;
    live_[allocation.storage] = {index, allocation.time_ns};
  }

  void take(const Release& release) {
    const auto known = live_.find(release.storage);
    if (known == live_.end()) return;
    blocks_[known->second.index].end_ns = release.time_ns;
    blocks_[known->second.index].end_step = release.step;
    live_.erase(known);
  }

  // What a census leaves out was released in steps that are no longer there.
  void end_census() {
    const Allocation& census = *std::exchange(census_, nullptr);
    std::vector<StorageId> missing;
    for (const auto& [storage, live] : live_) {
      if (live.seen_ns != census.time_ns) missing.push_back(storage);
    }
    for (const StorageId storage : missing) take(Release{storage, census.step, census.time_ns});
  }

  // The model and its optimizer were there all along, even if the first step comes to them late.
  void backdate_old_tensors() {
    if (blocks_.empty()) return;
    const Allocation first = blocks_.front().made;
    for (MemoryBlock& block : blocks_) {
      const bool was_found = block.made.kind == AllocationKind::kFound && block.made.step == first.step;
      const bool has_no_origin = block.made.kind == AllocationKind::kCarried && block.made.stack == 0;
      if (!has_no_origin && !(was_found && trace_.labels.contains(block.made.storage))) continue;
      block.predates_recording = true;
      block.made.op = block.made.stack = block.made.module = block.made.op_type = 0;
      if (was_found) block.made.time_ns = first.time_ns;
    }
    std::ranges::stable_sort(blocks_, {}, [](const MemoryBlock& block) { return block.made.time_ns; });
  }

  const Trace& trace_;
  TextId device_;
  std::vector<MemoryBlock> blocks_;
  std::unordered_map<StorageId, Live> live_;
  const Allocation* census_ = nullptr;  // the latest entry of one that is being read
};

}  // namespace

std::vector<MemoryBlock> find_blocks(const Trace& trace, TextId device, std::vector<MemoryBlock> alive) {
  return BlockFinder(trace, device, std::move(alive)).find();
}

std::vector<BackwardStart> find_backward_starts(const Trace& trace) {
  std::vector<BackwardStart> starts;
  struct Thread {
    Phase phase = Phase::kForward;
    bool builds_graphs = false;
    OpId last_op = 0;
  };
  std::unordered_map<std::uint32_t, Thread> threads;
  OpId last_building_op = 0;
  for (const Op& op : trace.ops) {
    // A view has no time of its own.
    if (trace.kind(op) == OpKind::kView) continue;
    Thread& thread = threads[op.thread];
    // A device's backward passes have a thread of their own, so the forward passes between them are another's.
    const bool follows_forward =
        thread.phase != Phase::kBackward || (!thread.builds_graphs && last_building_op > thread.last_op);
    const bool is_new_step = !starts.empty() && starts.back().step != op.step;
    if (op.phase == Phase::kBackward && (follows_forward || is_new_step)) starts.push_back({op.start_ns - 1, op.step});
    const bool builds_graph = op.phase == Phase::kForward && op.created_node != 0;
    if (builds_graph) last_building_op = op.id;
    thread = {op.phase, thread.builds_graphs || builds_graph, op.id};
  }
  std::ranges::sort(starts, {}, &BackwardStart::time_ns);
  return starts;
}

Op op_of(const Trace& trace, const Allocation& allocation) {
  if (const Op* op = trace.find_op(allocation.op)) return *op;
  return {.id = allocation.op,
          .step = allocation.step,
          .type = allocation.op_type,
          .stack = allocation.stack,
          .module = allocation.module,
          .phase = allocation.phase};
}

}  // namespace opscope
