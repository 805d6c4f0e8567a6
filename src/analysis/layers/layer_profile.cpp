#include "analysis/layers/layer_profile.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/layers/layer_list.h"
#include "base/error.h"

namespace opscope {
namespace {

// From its storage's first byte to its own last.
std::uint64_t end_byte(const Trace& trace, const Value& value) {
  const Layout& layout = trace.layout(value);
  if (layout.strides.size() != layout.shape.size() || trace.element_count(value) == 0) return 0;
  std::uint64_t elements = 1;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
    elements += static_cast<std::uint64_t>(layout.shape[axis] - 1) * static_cast<std::uint64_t>(layout.strides[axis]);
  return value.first_byte + elements * traits(layout.dtype).bytes;
}

double median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return numbers[(numbers.size() - 1) / 2];
}

// A part is 0 before the layers, then each layer's number, and one more after them.
class Profiler {
 public:
  Profiler(const Trace& trace, LayerList layers)
      : trace_(trace), layers_(std::move(layers)), parts_(trace.ops.size()), profiles_(layers_.paths.size() + 2) {
    profiles_.front().name = "before the layers";
    profiles_.back().name = "after the layers";
    for (std::size_t i = 0; i < layers_.paths.size(); ++i) profiles_[i + 1].name = layers_.paths[i];
  }

  std::vector<LayerProfile> run() && {
    count_micro_batches();
    assign_parts();
    add_times();
    add_lasting_bytes();
    add_activations();
    return std::move(profiles_);
  }

 private:
  struct Made {
    std::size_t part = 0;
    std::uint64_t bytes = 0;
    bool is_kept = false;
    bool is_handed_on = false;
  };

  std::size_t& part_of(const Op& op) { return parts_[static_cast<std::size_t>(&op - trace_.ops.data())]; }

  void count_micro_batches() {
    std::map<std::uint64_t, std::set<OpId>> backward_starts;
    for (const Mark& mark : trace_.marks) {
      if (mark.kind == MarkKind::kLoss) backward_starts[mark.step].insert(mark.after_op);
    }
    for (const StepEnd& end : trace_.step_ends) {
      if (backward_starts.contains(end.step)) micro_batches_[end.step] = backward_starts[end.step].size();
    }
    if (micro_batches_.empty()) throw Error("it has no finished step with a backward pass");
    // The first step also builds the model, and warms the kernels up.
    if (micro_batches_.size() > 1) micro_batches_.erase(micro_batches_.begin());
  }

  void assign_parts() {
    std::size_t forward = 0;
    std::size_t backward = 0;
    for (const Op& op : trace_.ops) {
      if (op.phase == Phase::kForward) {
        const std::size_t layer = layers_.by_module[op.module];
        forward = layer != 0 ? layer : forward == layers_.paths.size() ? forward + 1 : forward;
        part_of(op) = forward;
        continue;
      }
      forward = 0;
      const Node* const node = trace_.find_node(op.node);
      if (const Op* origin = node != nullptr ? trace_.find_op(node->forward_op) : nullptr) backward = part_of(*origin);
      part_of(op) = backward;
      if (op.phase == Phase::kBackward && op.created_node != 0 && layers_.by_module[op.module] != 0)
        throw Error("it recomputes layers already; record a few steps without activation checkpointing");
    }
  }

  void add_times() {
    std::map<std::uint64_t, std::vector<LayerProfile>> by_step;
    for (const Op& op : trace_.ops) {
      const auto step = micro_batches_.find(op.step);
      if (step == micro_batches_.end() || op.phase == Phase::kOptimizer) continue;
      LayerProfile& profile = by_step.try_emplace(op.step, profiles_.size()).first->second[part_of(op)];
      (op.phase == Phase::kForward ? profile.forward_ms : profile.backward_ms) +=
          static_cast<double>(op.duration_ns) / 1e6 / static_cast<double>(step->second);
    }
    for (std::size_t part = 0; part < profiles_.size() && !by_step.empty(); ++part) {
      for (const auto member : {&LayerProfile::forward_ms, &LayerProfile::backward_ms}) {
        std::vector<double> times;
        times.reserve(by_step.size());
        for (const auto& [step, profiles] : by_step) times.push_back(profiles[part].*member);
        profiles_[part].*member = median(std::move(times));
      }
    }
  }

  // A tensor belongs to the part that reads it first, and optimizer state to its parameter's.
  void add_lasting_bytes() {
    std::map<const Label*, std::size_t> owners;
    std::map<std::string_view, std::size_t> owners_by_name;
    std::set<const Label*> states;
    for_each_input([&](const Op& op, const Value& value) {
      const Label* const label = trace_.label(value);
      if (label != nullptr && label->role == Role::kOptimizerState) states.insert(label);
      if (label == nullptr || op.phase != Phase::kForward || !owners.try_emplace(label, part_of(op)).second) return;
      owners_by_name[trace_.text(label->name)] = part_of(op);
      profiles_[part_of(op)].lasting_bytes += label->end_byte - label->first_byte;
    });
    for (const Label* state : states) {
      const auto owner = state->owner == 0 ? owners_by_name.end() : owners_by_name.find(trace_.text(state->owner));
      if (owner != owners_by_name.end()) profiles_[owner->second].lasting_bytes += state->end_byte - state->first_byte;
    }
    for (const Mark& mark : trace_.marks) {
      const Value* const leaf = mark.kind == MarkKind::kGradient ? trace_.find_value(mark.subject) : nullptr;
      const auto owner = owners.extract(leaf != nullptr ? trace_.label(*leaf) : nullptr);
      if (owner) profiles_[owner.mapped()].lasting_bytes += owner.key()->end_byte - owner.key()->first_byte;
    }
  }

  void add_activations() {
    std::map<StorageId, Made> made;
    for (const Op& op : trace_.ops) {
      if (op.step != last_step() || op.phase != Phase::kForward || trace_.kind(op) == OpKind::kView) continue;
      for (const Port& port : op.outputs) {
        const Value* const value = trace_.find_value(port.value);
        if (value == nullptr || trace_.label(*value) != nullptr) continue;
        if (trace_.text(trace_.layout(*value).special) == "fake" ||
            !trace_.text(trace_.layout(*value).device).starts_with("cpu"))
          throw Error("its ops did not run on the CPU, so their times are not those of their kernels");
        Made& storage = made.try_emplace(value->storage, Made{part_of(op)}).first->second;
        storage.bytes = std::max(storage.bytes, end_byte(trace_, *value));
      }
    }
    for_each_input([&](const Op& op, const Value& value) {
      const auto storage = made.find(value.storage);
      if (storage == made.end()) return;
      storage->second.is_kept |= op.phase == Phase::kBackward;
      storage->second.is_handed_on |= op.phase == Phase::kForward && part_of(op) > storage->second.part;
    });
    for (const auto& [id, storage] : made) {
      if (storage.is_kept) profiles_[storage.part].activation_bytes += storage.bytes;
      if (storage.is_handed_on) profiles_[storage.part].output_bytes += storage.bytes;
    }
    for (LayerProfile& profile : profiles_) {
      profile.activation_bytes /= micro_batches_.at(last_step());
      profile.output_bytes /= micro_batches_.at(last_step());
    }
  }

  std::uint64_t last_step() const { return micro_batches_.rbegin()->first; }

  // Of the last finished step, from its first module on.
  void for_each_input(const auto& visit) {
    bool has_begun = false;
    for (const Op& op : trace_.ops) {
      has_begun |= op.step == last_step() && op.module != 0;
      for (const Port& port : op.step == last_step() && has_begun ? op.inputs : std::span<const Port>()) {
        if (const Value* value = trace_.find_value(port.value)) visit(op, *value);
      }
    }
  }

  const Trace& trace_;
  const LayerList layers_;
  std::vector<std::size_t> parts_;  // by op
  std::vector<LayerProfile> profiles_;
  std::map<std::uint64_t, std::size_t> micro_batches_;  // of each step that is measured
};

}  // namespace

std::vector<LayerProfile> profile_layers(const Trace& trace) {
  if (trace.skips_ops()) throw Error("only some of its ops were recorded");
  LayerList layers = find_layer_list(trace);
  if (layers.paths.empty()) throw Error("its model has no numbered layers, as in a ModuleList or Sequential");
  return Profiler(trace, std::move(layers)).run();
}

}  // namespace opscope
