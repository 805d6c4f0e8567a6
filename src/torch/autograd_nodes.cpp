#include "autograd_nodes.h"

#include <c10/core/StreamGuard.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <limits>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "tensor_info.h"

namespace opscope::torch_adapter {
namespace {

const at::Tensor* leaf_of(const torch::autograd::Node* node) {
  if (node == nullptr || node->sequence_nr() != std::numeric_limits<std::uint64_t>::max()) return nullptr;
  const auto* accumulator = dynamic_cast<const torch::autograd::AccumulateGrad*>(node);
  return accumulator == nullptr ? nullptr : &accumulator->variable;
}

adapter::NodeRef refer_to(const torch::autograd::Node* node, std::vector<adapter::Tensor>& leaves) {
  if (node == nullptr) return {};
  if (const at::Tensor* leaf = leaf_of(node)) {
    return {.leaf = &leaves.emplace_back(describe_tensor(*leaf->unsafeGetTensorImpl()))};
  }
  return {.thread = node->thread_id(), .sequence = node->sequence_nr()};
}

bool skip_prefix(const char*& text, std::string_view prefix) {
  if (!std::string_view(text).starts_with(prefix)) return false;
  text += prefix.size();
  return true;
}

}  // namespace

bool begin_node(const adapter::Core& core, const at::RecordFunction& scope) {
  const char* name = scope.name();
  if (!skip_prefix(name, "autograd::engine::evaluate_function: ")) return false;
  skip_prefix(name, "torch::autograd::");
  const auto node = torch::autograd::get_current_node();
  if (!node) return false;

  thread_local std::vector<adapter::Tensor> leaves;
  thread_local std::vector<adapter::NodeRef> edges;
  leaves.clear();
  leaves.reserve(node->next_edges().size() + 1);  // the references point into it
  edges.clear();
  for (const torch::autograd::Edge& edge : node->next_edges()) {
    edges.emplace_back(refer_to(edge.function.get(), leaves)).input = edge.input_nr;
  }
  const adapter::NodeStart start{name, refer_to(node.get(), leaves), edges.data(), edges.size()};
  core.begin_node(&start);
  return true;
}

void walk_graph(void* const* roots, std::size_t count, adapter::NodeVisitor visit, void* context) {
  std::vector<const torch::autograd::Node*> pending;
  for (std::size_t i = 0; i < count; ++i) {
    const auto* meta =
        static_cast<torch::autograd::AutogradMeta*>(static_cast<c10::TensorImpl*>(roots[i])->autograd_meta());
    if (meta != nullptr) pending.push_back(meta->grad_fn_.get());
  }
  std::unordered_set<const torch::autograd::Node*> seen{nullptr};
  while (!pending.empty()) {
    const torch::autograd::Node* const node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    const at::Tensor* const leaf = leaf_of(node);
    visit(context, node->sequence_nr(), leaf == nullptr ? nullptr : leaf->unsafeGetTensorImpl());
    for (const torch::autograd::Edge& edge : node->next_edges()) pending.push_back(edge.function.get());
  }
}

void end_node(const adapter::Core& core) {
  const auto node = torch::autograd::get_current_node();
  const at::Tensor* const leaf = leaf_of(node.get());
  if (leaf == nullptr || !leaf->is_leaf() || !leaf->grad().defined()) {
    core.end_node(nullptr, nullptr);
    return;
  }
  const adapter::Tensor described_leaf = describe_tensor(*leaf->unsafeGetTensorImpl());
  const adapter::Tensor gradient = describe_tensor(*leaf->grad().unsafeGetTensorImpl());
  // The engine has left the node's stream by now, on which the gradient is still being written.
  const c10::OptionalStreamGuard guard(leaf->is_cpu() ? std::nullopt : node->stream());
  core.end_node(&described_leaf, &gradient);
}

}  // namespace opscope::torch_adapter
