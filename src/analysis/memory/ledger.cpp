#include "analysis/memory/ledger.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "analysis/memory/replay.h"

namespace opscope {
namespace {

// The last two kinds stand for a block whose allocation lies in steps that were not read.
bool outlasts_its_step(const MemoryBlock& block) {
  return block.end_step != block.made.step || block.made.kind == AllocationKind::kCarried ||
         block.made.kind == AllocationKind::kAdopted;
}

bool is_of_model(const MemoryBlock& block) {
  return block.category <= MemoryCategory::kBuffers || block.category == MemoryCategory::kOptimizerState;
}

}  // namespace

MemoryLedger::MemoryLedger(const Survey& survey, StepRange range) : survey_(survey), range_(range), excerpt_(survey) {
  const std::size_t count = survey.stretches().size();
  for (std::size_t next = 0; next < count;) {
    Excerpt window(survey);
    window.add_from(next, 1, 2 * survey.window_bytes());
    while (window.has(next)) ++next;
    add_window(window.read({.with_memory = true, .with_ops = false}));
  }
  constexpr std::uint64_t kStepsAtEachEnd = 4;
  excerpt_.add_from(0, kStepsAtEachEnd);
  excerpt_.add_before(count, kStepsAtEachEnd);
  excerpt_.add(survey.first_with(kHasLoss));
  if (refused_step_) add_step(*refused_step_);
  for (const auto& [id, device] : devices_) {
    const auto latest_first = device.steps | std::views::reverse;
    const auto peak =
        std::ranges::max_element(latest_first, {}, [](const StepMemory& step) { return step.peak.bytes.total(); });
    if (peak != latest_first.end()) add_step(peak->step);
  }
}

// What a block holds also shows in how the next step uses it.
void MemoryLedger::add_step(std::uint64_t step) {
  const auto [first, end] = survey_.stretches_of({step, step + 1});
  excerpt_.add_before(first, 2);
  excerpt_.add(first, end + 1);
}

void MemoryLedger::add_window(const Trace& trace) {
  for (const Allocation& allocation : trace.allocations) {
    devices_.try_emplace(allocation.device);
    if (allocation.kind != AllocationKind::kRefused || !range_.contains(allocation.step)) continue;
    // A kernel that is refused may go on with less.
    const auto stretch = survey_.stretch_of(&Stretch::ops, allocation.op);
    if (!stretch || survey_.stretches()[*stretch].has(kHasException)) refused_step_ = allocation.step;
  }
  for (auto& [id, device] : devices_) {
    const std::vector<MemoryBlock> blocks = find_blocks(trace, id, std::exchange(device.alive, {}));
    follow_steps(blocks, range_, device.steps, last_allocation_ns_);
    for (const MemoryBlock& block : blocks) {
      if (outlasts_its_step(block))
        (block.end_ns == MemoryBlock::kNever ? device.alive : device.ended).push_back(block);
    }
  }
  if (!trace.allocations.empty()) last_allocation_ns_ = trace.allocations.back().time_ns;
}

bool MemoryLedger::is_read(std::uint64_t step) const {
  auto [first, end] = survey_.stretches_of({step, step + 1});
  while (first < end && excerpt_.has(first)) ++first;
  return first == end;
}

void MemoryLedger::add_lasting_blocks(TextId device, std::vector<MemoryBlock>& blocks) const {
  const auto found = devices_.find(device);
  if (found == devices_.end()) return;
  std::erase_if(blocks,
                [&](const MemoryBlock& block) { return outlasts_its_step(block) || !is_read(block.made.step); });
  blocks.reserve(blocks.size() + found->second.alive.size() + found->second.ended.size());
  for (const auto* lasting : {&found->second.alive, &found->second.ended})
    blocks.insert(blocks.end(), lasting->begin(), lasting->end());
  std::ranges::stable_sort(blocks, {}, [](const MemoryBlock& block) { return block.made.time_ns; });
}

// A block of a step that was not read holds what its like holds in one that was, unless it has a name.
void MemoryLedger::classify_by_likeness(std::vector<MemoryBlock>& blocks) const {
  const auto place = [](const MemoryBlock& block) {
    return std::tuple(block.made.stack, block.made.op_type, block.made.phase, block.made.kind);
  };
  std::map<decltype(place(blocks.front())), MemoryCategory> categories;
  for (const MemoryBlock& block : blocks) {
    if (outlasts_its_step(block) && !is_of_model(block) && is_read(block.made.step))
      categories.try_emplace(place(block), block.category);
  }
  for (MemoryBlock& block : blocks) {
    if (block.category < MemoryCategory::kActivations || is_read(block.made.step)) continue;
    if (const auto like = categories.find(place(block)); like != categories.end()) block.category = like->second;
  }
}

void MemoryLedger::add_unread_steps(TextId device, std::vector<StepMemory>& steps) const {
  const auto found = devices_.find(device);
  if (found == devices_.end()) return;
  std::vector<StepMemory> all = found->second.steps;
  for (StepMemory& step : all) {
    const auto own = std::ranges::lower_bound(steps, step.step, {}, &StepMemory::step);
    step.has_categories = own != steps.end() && own->step == step.step && is_read(step.step);
    if (step.has_categories) step = *own;
  }
  steps = std::move(all);
}

}  // namespace opscope
