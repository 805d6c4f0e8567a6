#include "record/captured_graphs.h"

#include <algorithm>

namespace opscope {
namespace {

bool is_captured(const adapter::Tensor& tensor) {
  return tensor.is_on_device && tensor.memory != nullptr && tensor.strides != nullptr;
}

}  // namespace

void CapturedGraphs::begin_capture(const void* key) {
  end_capture();
  forget(key);
  capture_ = &graphs_[key];
}

void CapturedGraphs::end_capture() {
  if (capture_ != nullptr) drop_freed(std::exchange(capture_, nullptr)->graph);
  uses_.clear();
}

void CapturedGraphs::forget(const void* key) {
  const auto found = graphs_.find(key);
  if (found == graphs_.end()) return;
  if (capture_ == &found->second) end_capture();
  for (void* storage : found->second.watched) storages_.unwatch_later(storage);
  graphs_.erase(found);
}

void CapturedGraphs::clear() {
  while (!graphs_.empty()) forget(graphs_.begin()->first);
}

void CapturedGraphs::note_start(const adapter::OpStart& start) {
  CapturedGraph& graph = capture_->graph;
  graph.ops += start.type->kind != OpKind::kView && start.type->kind != OpKind::kAllocate ? 1 : 0;
  for (const adapter::Tensor& tensor : std::span(start.tensors, start.tensor_count)) {
    if (!is_captured(tensor) || !reads(tensor.access)) continue;
    adapter::Tensor input = keep(tensor);
    Use& use = uses_[tensor.storage];
    input.access = start.type->kind == OpKind::kKernel ? Access::kUpdate : Access::kRead;
    if (use.written.empty() && (add_once(use.read, input) || input.access == Access::kUpdate))
      graph.inputs.push_back(input);
  }
}

void CapturedGraphs::note_results(std::span<const adapter::Tensor> results) {
  for (const adapter::Tensor& result : results) {
    if (!is_captured(result)) continue;
    const adapter::Tensor output = keep(result);
    if (add_once(uses_[result.storage].written, output)) capture_->graph.outputs.push_back(output);
  }
}

void CapturedGraphs::note_backward(std::span<const adapter::Tensor> losses) {
  capture_->graph.has_backward = true;
  for (const adapter::Tensor& loss : losses) {
    if (is_captured(loss)) capture_->graph.losses.push_back(keep(loss));
  }
}

void CapturedGraphs::note_gradient(const adapter::Tensor& leaf, const adapter::Tensor& gradient) {
  if (is_captured(leaf) && is_captured(gradient)) capture_->graph.gradients.push_back({keep(leaf), keep(gradient)});
}

std::optional<CapturedGraph> CapturedGraphs::find(const void* key) {
  const auto found = graphs_.find(key);
  if (found == graphs_.end()) return std::nullopt;
  drop_freed(found->second.graph);
  return found->second.graph;
}

// Watching its storage keeps that handle from being used for another.
adapter::Tensor CapturedGraphs::keep(adapter::Tensor tensor) {
  if (uses_.try_emplace(tensor.storage).second) {
    framework_.watch_storage(tensor.storage);
    capture_->watched.push_back(tensor.storage);
  }
  const Geometry& geometry = symbols_.geometry(tensor);
  tensor.shape = geometry.shape.data();
  // A scalar has no strides, and null would say that it is no plain array.
  static constexpr std::int64_t kNoStride = 0;
  tensor.strides = geometry.strides.empty() ? &kNoStride : geometry.strides.data();
  tensor.dense_shape = geometry.dense_shape.data();
  return tensor;
}

bool CapturedGraphs::add_once(std::vector<Place>& places, const adapter::Tensor& tensor) {
  const Place place(&symbols_.geometry(tensor), tensor.offset);
  if (std::ranges::count(places, place) != 0) return false;
  places.push_back(place);
  return true;
}

void CapturedGraphs::drop_freed(CapturedGraph& graph) const {
  const auto is_freed = [&](const adapter::Tensor& tensor) {
    return framework_.devices.measure_storage(tensor.storage).address != tensor.memory;
  };
  for (auto* tensors : {&graph.inputs, &graph.outputs, &graph.losses}) std::erase_if(*tensors, is_freed);
  std::erase_if(graph.gradients,
                [&](const CapturedGraph::Gradient& pair) { return is_freed(pair.leaf) || is_freed(pair.gradient); });
}

}  // namespace opscope
