#include "analysis/memory/snapshot.h"

#include <algorithm>
#include <functional>

namespace opscope {
namespace {

constexpr std::size_t kMostTensors = 20;

LiveTensor describe(const Trace& trace, const MemoryBlock& block) {
  LiveTensor live{locate(trace, op_of(trace, block.made)), block.made.bytes, block.category};
  const auto has_its_step = [&](StepRange steps) { return steps.contains(block.made.step); };
  live.is_of_unread_step = !trace.excerpt.empty() && std::ranges::none_of(trace.excerpt, has_its_step);
  if (block.value == nullptr) return live;
  live.tensor = summarize(trace, *block.value);
  live.tensor->name = block.name;
  return live;
}

template <class Item, class Key>
std::vector<Item> largest_first(std::map<Key, Item> by_key) {
  std::vector<Item> items;
  items.reserve(by_key.size());
  for (auto& [key, item] : by_key) items.push_back(std::move(item));
  std::ranges::stable_sort(items, std::greater(), [](const Item& item) { return item.bytes.total(); });
  return items;
}

}  // namespace

MemorySnapshot take_snapshot(const Trace& trace, std::span<const MemoryBlock> blocks, std::uint64_t time_ns,
                             const Op& running) {
  std::vector<const MemoryBlock*> alive;
  for (const MemoryBlock& block : blocks) {
    if (block.is_alive_at(time_ns)) alive.push_back(&block);
  }
  std::ranges::stable_sort(alive, std::greater(), [](const MemoryBlock* block) { return block->made.bytes; });

  MemorySnapshot snapshot{.place = locate(trace, running), .time_ns = time_ns};
  std::map<std::string_view, ModuleMemory> modules;
  std::map<FrameId, LineMemory> lines;
  for (const MemoryBlock* block : alive) {
    const Op op = op_of(trace, block->made);
    ModuleMemory& module = modules[block->module];
    module.path = block->module;
    LineMemory& line = lines[line_of(trace, op)];
    if (line.tensors++ == 0) line.place = locate(trace, op);
    for (CategoryBytes* sum : {&snapshot.bytes, &module.bytes, &line.bytes})
      (*sum)[block->category] += block->made.bytes;
    if (snapshot.largest_tensors.size() < kMostTensors) snapshot.largest_tensors.push_back(describe(trace, *block));
  }
  snapshot.modules = largest_first(std::move(modules));
  snapshot.lines = largest_first(std::move(lines));
  return snapshot;
}

}  // namespace opscope
