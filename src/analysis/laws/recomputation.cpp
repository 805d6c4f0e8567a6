// Recomputation repeats the forward pass.
#include <algorithm>
#include <limits>
#include <unordered_map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// Kernels that add in no fixed order differ by less, and so do those that a pass without gradients chooses.
double tolerance_of(DType dtype) { return traits(dtype).bytes < 4 ? 0.05 : 0.01; }

class RecomputationCheck {
 public:
  RecomputationCheck(const Training& training, const Pass& pass) : training_(training), trace_(training.trace) {
    for (const Op& op : training.ops_between(pass.event->after_op, pass.last_op)) {
      const Node* const node = trace_.find_node(op.node);
      // A derivative has the stack of its forward op, and runs no line of its own.
      if (node == nullptr || node->forward_stack == op.stack || trace_.kind(op) == OpKind::kView) continue;
      if (op.created_node != 0 || (training.code.is_checkpointed(op) && trace_.kind(op) == OpKind::kRandom))
        rebuilding_.insert(op.node);
      again_.push_back(&op);
    }
    std::erase_if(again_, [&](const Op* op) { return !rebuilding_.contains(op->node); });
    if (again_.empty()) return;
    // A pipeline runs several forward passes before the first backward pass.
    for (const Op& op : ops_of_step(trace_, pass.event->step)) {
      if (op.id > pass.event->after_op) break;
      const Value* const output = op.phase == Phase::kForward ? result_of(op) : nullptr;
      if (output != nullptr && trace_.kind(op) != OpKind::kView) forward_[key_of(op, *output)].push_back(output);
    }
  }

  bool has_recomputed() const { return !again_.empty(); }

  void judge(Verdicts& verdicts) const {
    const Op* draw = nullptr;
    const Op* write = nullptr;
    for (const Op* op : again_) {
      const bool is_torchs = training_.code.is_checkpointed(*op);
      if (write == nullptr && is_torchs && writes_buffer(*op)) write = op;
      const Value* const output = result_of(*op);
      const double distance = output == nullptr ? 0 : distance_from_forward(*op, *output);
      if (distance == 0) continue;
      if (draw == nullptr && trace_.kind(*op) == OpKind::kRandom) draw = op;
      if (op->created_node == 0 || distance < tolerance_of(trace_.layout(*output).dtype)) continue;
      // Another function's backward may run the model again on other inputs, as an ODE solver's does.
      if (!is_torchs && draw == nullptr) return;
      BrokenLaw evidence{.breach = draw != nullptr ? Breach::kDrawsAgain : Breach::kRecomputedDifferently,
                         .seen = distance};
      const Op* const cause = draw != nullptr ? draw : is_read_again(write, *op) ? write : op;
      if (cause != op) evidence.related = locate(trace_, *op);
      verdicts.add(finding_if(is_torchs), locate(trace_, *cause), std::move(evidence));
      return;
    }
    // Recomputation stops once it has what backward needs, such as the mask of a last dropout.
    if (draw != nullptr && training_.code.is_checkpointed(*draw)) {
      const bool is_last = std::ranges::none_of(again_, [&](const Op* op) {
        return op > draw && op->node == draw->node && op->created_node != 0 && !op->threw;
      });
      verdicts.add(finding_if(is_last), locate(trace_, *draw),
                   {.breach = Breach::kDrawsAgain, .seen = distance_from_forward(*draw, *result_of(*draw))});
    }
    if (write == nullptr) return;
    BrokenLaw evidence{Breach::kStateWrittenTwice};
    evidence.tensors = {summarize(trace_, *written_buffer(*write))};
    verdicts.add(Level::kSuspicion, locate(trace_, *write), std::move(evidence));
  }

 private:
  // Batch norm writes its running statistics before it.
  const Value* result_of(const Op& op) const {
    for (const Port& port : op.outputs) {
      const Value* const value = trace_.find_value(port.value);
      if (value != nullptr && trace_.label(*value) == nullptr) return value;
    }
    return nullptr;
  }

  // The frames below the checkpoint differ between the two.
  std::uint64_t key_of(const Op& op, const Value& output) const {
    return mix_hash(mix_hash(mix_hash(mix_hash(0, line_of(trace_, op)), trace_.stacks[op.stack].frame), op.type),
                    trace_.element_count(output) * 2 + (training_.code.is_checkpointed(op) ? 1 : 0));
  }

  // To the nearest result of the same line, relative to its size; 0 if that is unknown.
  double distance_from_forward(const Op& op, const Value& output) const {
    const auto candidates = forward_.find(key_of(op, output));
    const auto checksum = checksum_of(trace_, &output);
    if (candidates == forward_.end() || !checksum || output.origin != Origin::kComputed) return 0;
    const auto may_be_equal = [&](const Value* other) {
      return checksum_of(trace_, other).value_or(*checksum) == checksum;
    };
    if (std::ranges::any_of(candidates->second, may_be_equal)) return 0;
    const Digest own = trace_.digest(output).value_or(Digest{});
    long double nearest = std::numeric_limits<double>::max();
    for (const Value* other : candidates->second) {
      const Digest before = trace_.digest(*other).value_or(Digest{});
      nearest = std::min(nearest, sketch_distance(own, before) / std::max({own.l2(), before.l2(), 1e-30L}));
    }
    return static_cast<double>(nearest);
  }

  const Value* written_buffer(const Op& op) const {
    for (const Port& port : op.outputs) {
      const Value* const value = trace_.find_value(port.value);
      if (value != nullptr && has_role(trace_, *value, Role::kBuffer)) return value;
    }
    return nullptr;
  }

  // Whether an op up to this one has read the buffer that was written.
  bool is_read_again(const Op* write, const Op& last) const {
    if (write == nullptr) return false;
    const StorageId buffer = written_buffer(*write)->storage;
    return std::ranges::any_of(training_.ops_between(write->id, last.id), [&](const Op& op) {
      return std::ranges::any_of(op.inputs, [&](const Port& port) {
        const Value* const input = trace_.find_value(port.value);
        return input != nullptr && input->storage == buffer;
      });
    });
  }

  // Writing the same values again does no harm.
  bool writes_buffer(const Op& op) const {
    const Value* const buffer = written_buffer(op);
    return buffer != nullptr && std::ranges::any_of(op.inputs, [&](const Port& port) {
             const Value* const before = trace_.find_value(port.value);
             return before != nullptr && before->storage == buffer->storage && reads(port.access) &&
                    !is_unchanged(trace_, before, buffer);
           });
  }

  const Training& training_;
  const Trace& trace_;
  std::set<NodeId> rebuilding_;
  std::vector<const Op*> again_;
  std::unordered_map<std::uint64_t, std::vector<const Value*>> forward_;
};

}  // namespace

bool check_recomputation(const Training& training, Verdicts& verdicts) {
  bool has_recomputed = false;
  for (const Pass* pass : training.sampled_passes()) {
    const RecomputationCheck check(training, *pass);
    check.judge(verdicts);
    has_recomputed |= check.has_recomputed();
  }
  return has_recomputed;
}

}  // namespace opscope::laws
