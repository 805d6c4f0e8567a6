#include "analysis/memory/leaks.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace opscope {
namespace {

constexpr std::size_t kFewestRises = 4;
constexpr std::uint64_t kFewestBytesPerStep = 1024;

struct Change {
  std::int64_t bytes = 0;
  std::int64_t tensors = 0;
};

struct Kept {
  std::uint64_t bytes = 0;
  const MemoryBlock* newest = nullptr;
};

// What one line's tensors take at the starts of the steps, as the changes at those where it changes.
struct Holding {
  std::map<std::size_t, Change> changes;
  const MemoryBlock* newest = nullptr;
  const MemoryBlock* before_newest = nullptr;
  std::map<OpTypeId, Kept> kept;  // at the last start, by the op that made it
};

// The model's own tensors grow in number as its parts come into use, and stop when all have. That includes each
// parameter's first gradient, but not the later ones, which pile up if the program puts them aside.
bool is_bounded(const MemoryBlock& block, std::set<std::string_view>& with_gradient) {
  if (block.category == MemoryCategory::kGradients) return with_gradient.insert(block.name).second;
  return block.category <= MemoryCategory::kOptimizerState;
}

// As in `history = torch.cat([history, row])`. Otherwise a tensor that grows is only following its inputs.
bool feeds_on_itself(const Trace& trace, const Holding& holding) {
  const Op* const op = trace.find_op(holding.newest->made.op);
  if (op == nullptr || holding.before_newest == nullptr) return false;
  return std::ranges::any_of(op->inputs, [&](const Port& port) {
    const Value* const value = trace.find_value(port.value);
    return value != nullptr && value->storage == holding.before_newest->made.storage;
  });
}

std::optional<Finding> judge(const Trace& trace, const Holding& holding, std::span<const StepMemory> steps,
                             bool is_training) {
  // The first step holds the program's start, so growth counts from the second.
  constexpr std::size_t kBaseline = 1;
  Change growth;
  std::vector<std::size_t> rises;
  for (const auto& [index, change] : holding.changes) {
    if (index <= kBaseline) continue;
    // A list that is emptied now and then is no leak. One whose latest entry varies in size may be.
    if (change.tensors < 0 || (change.tensors == 0 && change.bytes < 0 && growth.tensors == 0)) return std::nullopt;
    growth.bytes += change.bytes;
    growth.tensors += change.tensors;
    if (change.tensors > 0 || (change.bytes > 0 && growth.tensors == 0)) rises.push_back(index);
  }
  if (rises.size() < kFewestRises || growth.bytes <= 0 || holding.kept.empty()) return std::nullopt;
  // A cache of keys and values grows like that by design.
  if (growth.tensors == 0 && !(is_training && feeds_on_itself(trace, holding))) return std::nullopt;

  // A buffer that has filled up has stopped growing.
  std::size_t longest_pause = 0;
  for (std::size_t i = 1; i < rises.size(); ++i) longest_pause = std::max(longest_pause, rises[i] - rises[i - 1]);
  if (steps.size() - rises.back() > longest_pause) return std::nullopt;

  const Leak leak{.first_step = steps[std::max(kBaseline, rises.front() - std::min(rises.front(), longest_pause))].step,
                  .last_step = steps[rises.back()].step,
                  .bytes = static_cast<std::uint64_t>(growth.bytes),
                  .tensors = static_cast<std::uint64_t>(growth.tensors)};
  if (leak.last_step <= leak.first_step || leak.bytes_per_step() < kFewestBytesPerStep) return std::nullopt;
  const auto most = std::ranges::max_element(holding.kept, {}, [](const auto& entry) { return entry.second.bytes; });
  return Finding{{locate(trace, op_of(trace, most->second.newest->made))}, leak};
}

}  // namespace

std::vector<Finding> find_leaks(const Trace& trace, std::span<const MemoryBlock> blocks,
                                std::span<const StepMemory> steps) {
  const auto first_start_from = [&](std::uint64_t time_ns) {
    const auto start_of = [](const StepMemory& step) { return step.start.time_ns; };
    return static_cast<std::size_t>(std::ranges::lower_bound(steps, time_ns, {}, start_of) - steps.begin());
  };
  std::map<FrameId, Holding> holdings;
  std::set<std::string_view> with_gradient;
  for (const MemoryBlock& block : blocks) {
    const std::size_t first = first_start_from(block.made.time_ns);
    const std::size_t end = first_start_from(block.end_ns);
    if (is_bounded(block, with_gradient) || first == end) continue;
    const Op op = op_of(trace, block.made);
    Holding& holding = holdings[line_of(trace, op)];
    holding.before_newest = std::exchange(holding.newest, &block);
    const auto bytes = static_cast<std::int64_t>(block.made.bytes);
    holding.changes[first].bytes += bytes;
    holding.changes[first].tensors += 1;
    if (end == steps.size()) {
      holding.kept[op.type] = {holding.kept[op.type].bytes + block.made.bytes, &block};
    } else {
      holding.changes[end].bytes -= bytes;
      holding.changes[end].tensors -= 1;
    }
  }

  const bool is_training = !trace.nodes.empty();
  std::vector<Finding> leaks;
  for (const auto& [line, holding] : holdings) {
    if (auto leak = judge(trace, holding, steps, is_training)) leaks.push_back(std::move(*leak));
  }
  std::ranges::stable_sort(leaks, std::greater(), [](const Finding& leak) { return leak.as<Leak>().bytes_per_step(); });
  return leaks;
}

}  // namespace opscope
