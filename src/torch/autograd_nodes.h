#pragma once

#include <ATen/record_function.h>

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// If the scope is the engine's evaluation of an autograd node, reports its start and returns true.
// That scope, unlike the node's own, also covers its hooks and the summing of its results.
bool begin_node(const adapter::Core& core, const at::RecordFunction& scope);
void end_node(const adapter::Core& core);

// A walk in Python would give each node a Python object, and then freeing a deep graph overflows the stack.
void walk_graph(void* const* roots, std::size_t count, adapter::NodeVisitor visit, void* context);

}  // namespace opscope::torch_adapter
