#include "analysis/graph/gradients.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <unordered_set>

namespace opscope {

NonFiniteFlags nonfinite_in(const Trace& trace, const Value& value) {
  const Digest digest = trace.digest_counts(value).value_or(Digest{});
  return {digest.nan != 0, digest.pos_inf + digest.neg_inf != 0};
}

std::optional<GradientNorm> norm_of(const Trace& trace, std::span<const Value* const> parts) {
  if (parts.empty()) return std::nullopt;
  long double norm = 0;
  NonFiniteFlags nonfinite;
  for (const Value* part : parts) {
    const auto digest = part == nullptr ? std::nullopt : trace.digest(*part);
    if (!digest) return std::nullopt;
    norm = std::hypot(norm, digest->l2());
    nonfinite.nan |= digest->nan != 0;
    nonfinite.inf |= digest->pos_inf + digest->neg_inf != 0;
  }
  return GradientNorm{static_cast<double>(norm), static_cast<double>(norm), nonfinite};
}

Gradients::Gradients(const Trace& trace, std::span<const Node> nodes)
    : trace_(trace), nodes_(nodes), runs_(nodes.size()), passes_(nodes.empty() ? 0 : trace.values.size()) {
  if (nodes.empty()) return;
  follow_seeds();
  // Each nested backward pass has gradients of its own waiting.
  std::map<NodeId, Waiting> waiting;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    if (i > 0 && runs_[i].pass != runs_[i - 1].pass) waiting.clear();
    hand_on(i, waiting[nodes_[i].enclosing]);
    find_incoming(i);
  }
  for (std::size_t i = runs_.size(); i-- > 0;) look_back(i);
  for (std::size_t i = 0; i < runs_.size(); ++i) find_returned(i);
}

bool Gradients::only_hands_on(const Node& node) const {
  return std::ranges::all_of(ops_of(node), [&](const Op* op) { return trace_.kind(*op) == OpKind::kView; });
}

std::optional<GradientNorm> Gradients::norm(const Node& node) const {
  const Run& run = run_of(node);
  return run.stand_in != nullptr ? norm_of(trace_, {&run.stand_in, 1}) : norm_of(trace_, run.incoming);
}

const Value* Gradients::of_leaf(const Identity& leaf) const {
  const auto found = leaves_.find(leaf);
  return found == leaves_.end() ? nullptr : found->second;
}

void Gradients::follow_seeds() {
  OpId pass = 0;
  OpId first_op = 0;
  OpId last_op = 0;
  auto mark = trace_.marks.begin();
  for (const Op& op : trace_.ops) {
    for (; mark != trace_.marks.end() && mark->after_op < op.id; ++mark) {
      const Value* const seed = mark->kind == MarkKind::kSeed ? trace_.find_value(mark->value) : nullptr;
      if (seed != nullptr) passes_[index_of(trace_, *seed)] = pass = mark->after_op + 1;
    }
    const Node* const node = covers(op.node) ? trace_.find_node(op.node) : nullptr;
    if (node == nullptr) continue;
    first_op = first_op == 0 ? op.id : first_op;
    last_op = op.id;
    Run& run = runs_[static_cast<std::size_t>(node - nodes_.data())];
    run.pass = pass;
    run.ops.push_back(&op);
    if (std::ranges::none_of(op.inputs, [&](const Port& port) { return is_gradient(port.value, pass); })) continue;
    for (const Port& port : op.outputs) {
      if (const Value* output = trace_.find_value(port.value)) passes_[index_of(trace_, *output)] = pass;
    }
  }
  for (Run& run : runs_ | std::views::reverse) pass = run.pass = run.ops.empty() ? pass : run.pass;

  for (const Mark& gradient : trace_.marks) {
    if (gradient.kind != MarkKind::kGradient || gradient.after_op < first_op || gradient.after_op > last_op) continue;
    leaves_[identity_of(trace_, NodeKey{.leaf = gradient.subject})] = trace_.find_value(gradient.value);
  }
}

bool Gradients::is_gradient(ValueId id, OpId pass) const {
  const Value* const value = trace_.find_value(id);
  if (value == nullptr || pass == 0) return false;
  const auto stems_from_seed = [&](const Value* part) { return passes_[index_of(trace_, *part)] == pass; };
  return stems_from_seed(value) ||
         (value->op == 0 && std::ranges::any_of(written_values(trace_, *value), stems_from_seed));
}

void Gradients::hand_on(std::size_t index, Waiting& waiting) {
  const Node& node = nodes_[index];
  Run& run = runs_[index];
  if (auto arrived = waiting.extract(identity_of(trace_, node.key))) run.slots = std::move(arrived.mapped());
  run.outgoing.resize(node.edges.size());

  const auto slot_of = [&](const NodeEdge& edge) -> Slot& {
    auto& slots = waiting[identity_of(trace_, edge.target)];
    const auto found = std::ranges::find(slots, edge.input, &Slot::input);
    return found != slots.end() ? *found : slots.emplace_back(Slot{edge.input});
  };
  std::vector<std::size_t> latecomers;
  for (std::size_t i = 0; i < node.edges.size(); ++i) {
    if (identity_of(trace_, node.edges[i].target).is_none()) continue;
    Slot& slot = slot_of(node.edges[i]);
    if (!slot.edges.empty()) latecomers.push_back(i);
    slot.edges.push_back({index, i});
  }
  // An edge that carries no gradient gets no addition, and then the others cannot be told apart.
  const std::size_t additions = std::min(count_additions(index), latecomers.size());
  for (std::size_t i = 0; i < latecomers.size(); ++i) {
    Slot& slot = slot_of(node.edges[latecomers[i]]);
    if (additions != latecomers.size()) {
      if (additions != 0) slot.sum = nullptr;
      continue;
    }
    const Op& addition = *run.ops[run.ops.size() - additions + i];
    const auto [first_run, first_edge] = slot.edges.front();
    const Value*& first = runs_[first_run].outgoing[first_edge];
    if (first == nullptr) first = trace_.find_value(addition.inputs[0].value);
    run.outgoing[latecomers[i]] = trace_.find_value(addition.inputs[1].value);
    slot.sum = trace_.find_value(addition.outputs[0].value);
  }
  run.ops.resize(run.ops.size() - additions);
}

std::size_t Gradients::count_additions(std::size_t index) const {
  const auto is_addition = [&](const Op* op) {
    return trace_.meaning(*op).role == OpRole::kAdd && op->stack == nodes_[index].forward_stack &&
           op->inputs.size() == 2 && op->outputs.size() == 1;
  };
  const auto& ops = runs_[index].ops;
  return static_cast<std::size_t>(std::find_if_not(ops.rbegin(), ops.rend(), is_addition) - ops.rbegin());
}

void Gradients::find_incoming(std::size_t index) {
  Run& run = runs_[index];
  if (run.slots.size() == 1 && run.slots.front().sum != nullptr) {
    run.incoming = {run.slots.front().sum};
    return;
  }
  const auto is_own = [&](const Value* value) {
    const Op* const maker = trace_.find_op(value->op);
    return maker != nullptr && maker->node == nodes_[index].id;
  };
  std::unordered_set<ValueId> seen;
  for (const Op* op : run.ops) {
    for (const Port& port : op->inputs) {
      if (!is_gradient(port.value, run.pass) || !seen.insert(port.value).second) continue;
      const Value* const value = trace_.find_value(port.value);
      if (std::ranges::any_of(written_values(trace_, *value), is_own)) continue;
      run.incoming.push_back(value);
      if (run.incoming.size() >= run.slots.size()) return;
    }
  }
}

// The nodes that ran later have been dealt with, so what this one handed on is known as far as it can be.
void Gradients::look_back(std::size_t index) {
  const Node& node = nodes_[index];
  Run& run = runs_[index];
  if (run.ops.empty() && run.incoming.empty() && node.key.leaf == 0) {
    const auto handed = std::ranges::find_if(run.outgoing, [](const Value* value) { return value != nullptr; });
    if (handed != run.outgoing.end()) run.incoming = {*handed};
  }
  if (run.incoming.size() != 1) return;
  const Value& incoming = *run.incoming.front();
  if (node.key.leaf != 0) run.stand_in = of_leaf(identity_of(trace_, node.key));
  if (incoming.digest.is_known() ||
      (run.stand_in != nullptr && trace_.element_count(*run.stand_in) != trace_.element_count(incoming))) {
    run.stand_in = nullptr;
  }
  if (run.slots.size() != 1 || run.slots.front().edges.size() != 1) return;
  const auto [sender, edge] = run.slots.front().edges.front();
  runs_[sender].outgoing[edge] = &incoming;
  if (only_hands_on(nodes_[sender])) runs_[sender].stand_in = incoming.digest.is_known() ? &incoming : run.stand_in;
}

// autograd.grad returns a leaf's gradient, which no node then reads. It is the one result that has the leaf's shape.
void Gradients::find_returned(std::size_t index) {
  Run& run = runs_[index];
  for (std::size_t i = 0; i < run.outgoing.size(); ++i) {
    const Value* const leaf = trace_.find_value(nodes_[index].edges[i].target.leaf);
    if (leaf == nullptr || run.outgoing[i] != nullptr) continue;
    std::vector<const Value*> results;
    for (const Op* op : run.ops) {
      for (const Port& input : op->inputs) std::erase(results, trace_.find_value(input.value));
      for (const Port& port : op->outputs) {
        const Value* const output = is_gradient(port.value, run.pass) ? trace_.find_value(port.value) : nullptr;
        if (output != nullptr && std::ranges::equal(trace_.layout(*output).shape, trace_.layout(*leaf).shape)) {
          results.push_back(output);
        }
      }
    }
    if (results.size() == 1) run.outgoing[i] = results.front();
  }
}

}  // namespace opscope
