#include "trace/unverified_writes.h"

#include <algorithm>
#include <unordered_map>

namespace opscope {
namespace {

// What records point to lies in the trace's own arena.
template <class Item>
std::span<Item> editable(std::span<const Item> items) {
  return {const_cast<Item*>(items.data()), items.size()};
}

// The sums are left out, since their last bits can differ between two passes.
bool is_same(const std::optional<Digest>& a, const std::optional<Digest>& b) {
  const auto key = [](const Digest& d) { return std::tie(d.checksum, d.count, d.nan, d.pos_inf, d.neg_inf, d.zero); };
  return a && b && key(*a) == key(*b) && (a->finite() == 0 || (a->min == b->min && a->max == b->max));
}

class Settler {
 public:
  explicit Settler(Trace& trace) : trace_(trace) {}

  void run() {
    for (Value& value : trace_.values) settle(value);
    if (unchanged_.empty() && changed_.empty()) return;
    for (Op& op : trace_.ops) settle(op);
    redirect_records();
    redirect_rows();
    std::erase_if(trace_.values, [&](const Value& value) { return unchanged_.contains(value.id); });
    std::erase_if(trace_.ops, [&](const Op& op) {
      const bool is_void = trace_.kind(op) == OpKind::kHiddenKernel && op.outputs.empty();
      if (is_void) trace_.void_ops.push_back(op.id);
      return is_void;
    });
  }

 private:
  void redirect(ValueId& id) const {
    if (const auto found = unchanged_.find(id); found != unchanged_.end()) id = found->second;
  }

  void settle(Value& value) {
    if (!unchanged_.empty()) redirect_sources(value);
    if (value.origin != Origin::kUnverified) return;
    const ValueId before = value.sources.empty() ? 0 : value.sources.front();
    const Value* const source = trace_.find_value(before);
    if (source != nullptr && is_same(trace_.digest(*source), trace_.digest(value))) {
      unchanged_[value.id] = before;
      return;
    }
    changed_[value.id] = before;
    value.origin = Origin::kComputed;
    value.sources = {};
  }

  void redirect_sources(Value& value) {
    if (const auto lent = unchanged_.find(value.digest.lender); lent != unchanged_.end()) {
      const ValueId lender = trace_.find_value(lent->second)->digest.lender;
      value.digest.lender = lender != 0 ? lender : lent->second;
    }
    const bool had_one = value.sources.size() == 1 && unchanged_.contains(value.sources.front());
    for (ValueId& source : editable(value.sources)) redirect(source);
    // A view's sources are writes, and not other views.
    const Value* const source =
        had_one && value.origin == Origin::kView ? trace_.find_value(value.sources[0]) : nullptr;
    if (source != nullptr && source->origin == Origin::kView) value.sources = source->sources;
  }

  void settle(Op& op) {
    for (Port& input : editable(op.inputs)) redirect(input.value);
    if (!is_kernel(trace_.kind(op))) return;
    const std::span outputs = editable(op.outputs);
    const auto gone =
        std::ranges::remove_if(outputs, [&](const Port& port) { return unchanged_.contains(port.value); });
    op.outputs = outputs.first(outputs.size() - gone.size());
    for (const Port& output : op.outputs) {
      const auto change = changed_.find(output.value);
      for (Port& input : editable(op.inputs)) {
        if (change != changed_.end() && input.value == change->second) input.access = Access::kUpdate;
      }
    }
  }

  void redirect_records() {
    for (Mark& mark : trace_.marks) {
      redirect(mark.value);
      redirect(mark.subject);
    }
    for (ParameterState& state : trace_.parameter_states) {
      redirect(state.parameter);
      redirect(state.gradient);
    }
    for (const ModuleCall& call : trace_.module_calls) {
      for (ValueId& output : editable(call.outputs)) redirect(output);
    }
    for (Node& node : trace_.nodes) {
      redirect(node.key.leaf);
      for (NodeEdge& edge : editable(node.edges)) redirect(edge.target.leaf);
    }
  }

  // Both values have the same layout and numbers, so the longer list serves.
  void redirect_rows() {
    for (const auto& [gone, before] : unchanged_) {
      const auto rows = trace_.rows.extract(gone);
      if (rows && rows.mapped().size() > trace_.rows[before].size()) trace_.rows[before] = rows.mapped();
    }
  }

  Trace& trace_;
  std::unordered_map<ValueId, ValueId> unchanged_;  // each with the value that it was before
  std::unordered_map<ValueId, ValueId> changed_;
};

}  // namespace

void settle_unverified_writes(Trace& trace) { Settler(trace).run(); }

}  // namespace opscope
