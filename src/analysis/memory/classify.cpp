// The categories of docs/memory.md. A block keeps one for all its life.
#include <algorithm>
#include <unordered_map>

#include "analysis/memory/blocks.h"

namespace opscope {
namespace {

struct StorageUse {
  const Value* first_value = nullptr;
  const Value* leaf = nullptr;  // whose gradient it holds
  bool is_gradient = false;
  NodeId last_reading_node = 0;
  std::optional<std::uint64_t> last_update_step;  // in which an optimizer read it
};

class Classifier {
 public:
  explicit Classifier(const Trace& trace) : trace_(trace), backward_starts_(find_backward_starts(trace)) {
    for (const Value& value : trace.values) uses_.try_emplace(value.storage, StorageUse{.first_value = &value});
    for (const Op& op : trace.ops) note_reads(op);
    for (const Mark& mark : trace.marks) {
      const Value* const value = mark.kind == MarkKind::kGradient ? trace.find_value(mark.value) : nullptr;
      if (value == nullptr) continue;
      uses_[value->storage].is_gradient = true;
      uses_[value->storage].leaf = trace.find_value(mark.subject);
    }
    const auto model = std::ranges::find_if(trace.modules, &Module::root_has_parameters);
    if (model != trace.modules.end()) root_ = trace.text(model->root_type);
  }

  void classify(MemoryBlock& block) const {
    const auto found = uses_.find(block.made.storage);
    const StorageUse use = found == uses_.end() ? StorageUse{} : found->second;
    block.value = use.first_value;
    block.module = trace_.text(trace_.modules[block.made.module].path);
    const auto labels = trace_.labels.find(block.made.storage);
    if (labels != trace_.labels.end()) {
      constexpr MemoryCategory kOfRole[] = {MemoryCategory::kParameters, MemoryCategory::kBuffers,
                                            MemoryCategory::kOptimizerState};
      block.category = kOfRole[static_cast<std::size_t>(labels->second.back().role)];
      name(block, &labels->second.back());
    } else if (use.is_gradient) {
      block.category = MemoryCategory::kGradients;
      name(block, use.leaf == nullptr ? nullptr : trace_.label(*use.leaf));
    } else {
      classify_by_use(block, use);
    }
  }

 private:
  void note_reads(const Op& op) {
    if (op.phase == Phase::kForward) return;
    for (const Port& port : op.inputs) {
      const Value* const value = trace_.find_value(port.value);
      if (value == nullptr) continue;
      StorageUse& use = uses_[value->storage];
      if (op.phase == Phase::kOptimizer) use.last_update_step = op.step;
      if (op.node != 0) use.last_reading_node = op.node;
    }
  }

  // "head.weight" and its optimizer state belong to "head".
  void name(MemoryBlock& block, const Label* label) const {
    if (label == nullptr || label->name == 0) return;
    block.name = trace_.text(label->name);
    const std::string_view owner = trace_.text(label->role == Role::kOptimizerState ? label->owner : label->name);
    if (owner.empty()) return;
    const auto dot = owner.rfind('.');
    block.module = dot == std::string_view::npos ? root_ : owner.substr(0, dot);
  }

  void classify_by_use(MemoryBlock& block, const StorageUse& use) const {
    const Op op = op_of(trace_, block.made);
    const bool outlives_step = block.end_step > block.made.step;
    const bool is_read_by_backward = use.last_reading_node != 0 && use.last_reading_node != op.node;
    block.category = MemoryCategory::kTemporaries;
    if (block.predates_recording || block.made.kind == AllocationKind::kFound) {
      block.category = MemoryCategory::kOther;
    } else if (op.phase == Phase::kOptimizer) {
      if (use.last_update_step > block.made.step) block.category = MemoryCategory::kOptimizerState;
    } else if (op.phase == Phase::kBackward) {
      // A checkpoint's second forward pass makes autograd nodes, and a backward formula does not.
      if (op.created_node != 0 && is_read_by_backward) {
        block.category = MemoryCategory::kActivations;
      } else if (use.last_update_step) {
        block.category = MemoryCategory::kGradients;
      }
    } else if (op.module == 0 && op.created_node == 0 && op.type != 0) {
      if (outlives_step || use.first_value != nullptr) block.category = MemoryCategory::kOther;
    } else if (is_read_by_backward || lasts_until_backward(block, use)) {
      block.category = MemoryCategory::kActivations;
      block.is_kept_for_backward = is_read_by_backward;
    }
  }

  bool lasts_until_backward(const MemoryBlock& block, const StorageUse& use) const {
    const auto next = std::ranges::lower_bound(backward_starts_, block.made.time_ns, {}, &BackwardStart::time_ns);
    // In inference, or in a step that broke off, every result of the model counts.
    if (next == backward_starts_.end() || next->step != block.made.step) return use.first_value != nullptr;
    return block.is_alive_at(next->time_ns);
  }

  const Trace& trace_;
  const std::vector<BackwardStart> backward_starts_;
  std::unordered_map<StorageId, StorageUse> uses_;
  std::string_view root_;
};

}  // namespace

void classify(const Trace& trace, std::vector<MemoryBlock>& blocks) {
  const Classifier classifier(trace);
  for (MemoryBlock& block : blocks) classifier.classify(block);
}

}  // namespace opscope
