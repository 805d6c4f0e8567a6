// What the recorder does for each autograd node.
#include <exception>

#include "record/recorder.h"

namespace opscope {

void Recorder::begin_node(ThreadState& thread, const adapter::NodeStart& start) {
  // A compiler runs backward on its own, to trace it.
  const bool is_traced = thread.nodes.empty() ? !thread.in_backward && capture_site(thread).suppressed
                                              : thread.nodes.back().forward_site.suppressed;
  OpenNode& open = thread.nodes.emplace_back(
      OpenNode{.forward_site{.suppressed = is_traced}, .outer_frame = sites_.innermost_frame()});
  if (is_traced) return;
  const std::lock_guard lock(mutex_);
  if (!writer_is_open_ || !step_is_selected()) return;
  // No line makes the node that accumulates a gradient. It runs right after the node of the line that used its leaf.
  const auto origin = start.node.leaf != nullptr ? NodeOrigins::Origin{thread.last_node_site}
                                                 : node_origins_.find(start.node.thread, start.node.sequence);
  thread.last_node_site = origin.site;
  open.id = ++last_node_;
  open.forward_site = origin.site;
  if (start.node.leaf != nullptr) {
    open.leaf = identify_leaf(*start.node.leaf);
    if (const auto main = main_gradients_.find(open.leaf.identity); main != main_gradients_.end())
      open.main_gradient = main->second;
  }
  thread.edges.clear();
  for (const auto& edge : std::span(start.edges, start.edge_count)) thread.edges.push_back({key_of(edge), edge.input});
  writer_.add(Node{.id = open.id,
                   .enclosing = thread.nodes.size() > 1 ? thread.nodes[thread.nodes.size() - 2].id : 0,
                   .step = clock_.step(),
                   .name = symbols_.text(start.name),
                   .key = key_of(start.node),
                   .forward_op = origin.op,
                   .forward_stack = origin.site.stack,
                   .module = origin.site.module,
                   .edges = thread.edges,
                   .function_op = origin.function_op});
}

void Recorder::end_node(ThreadState& thread, const adapter::Tensor* leaf, const adapter::Tensor* gradient) {
  if (thread.nodes.empty()) return;
  // An exception leaves the innermost node first.
  if (NodeId none = 0; std::uncaught_exceptions() > 0)
    failed_node_.compare_exchange_strong(none, thread.nodes.back().id);
  OpenNode node = thread.nodes.back();
  thread.nodes.pop_back();
  if (gradient == nullptr && node.main_gradient == nullptr) return;
  transact([&] {
    if (leaf == nullptr || gradient == nullptr) {
      mark_main_gradient(node);
    } else if (graphs_.is_capturing()) {
      graphs_.note_gradient(*leaf, *gradient);
    } else {
      mark_gradient(identify_leaf(*leaf), *gradient);
    }
  });
}

void Recorder::create_node(ThreadState& thread, std::uint64_t thread_id, std::uint64_t sequence) {
  const Site site = capture_site(thread);
  transact([&] { node_origins_.claim(thread_id, sequence, sequence + 1, {site, 0, last_op_ + 1}); });
}

NodeKey Recorder::key_of(const adapter::NodeRef& node) {
  if (node.leaf != nullptr) return {.leaf = values_.read(*node.leaf, DigestNeed::kIdentity).id};
  return {static_cast<std::uint32_t>(node.thread), node.sequence};
}

}  // namespace opscope
