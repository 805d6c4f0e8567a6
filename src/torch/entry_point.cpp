#include <ATen/Parallel.h>
#include <ATen/SequenceNumber.h>
#include <c10/core/StorageImpl.h>

#include "autograd_nodes.h"
#include "devices.h"
#include "observer.h"
#include "opscope/adapter.h"
#include "stream_markers.h"
#include "tensor_info.h"

namespace opscope::torch_adapter {
namespace {

const adapter::Core* connected_core = nullptr;

c10::StorageImpl* as_storage(void* handle) { return static_cast<c10::StorageImpl*>(handle); }

// The handle is a tensor's `_cdata`.
bool describe_handle(void* handle, adapter::Tensor* tensor) noexcept {
  try {
    *tensor = describe_tensor(*static_cast<const c10::TensorImpl*>(handle));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// On torch's own pool, so the digest uses as many threads as the program asked torch to.
void run_in_parallel(std::size_t count, void (*task)(void*, std::size_t), void* context) {
  at::parallel_for(0, static_cast<std::int64_t>(count), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) task(context, static_cast<std::size_t>(i));
  });
}

constexpr adapter::Framework kFramework{
    .version = adapter::kVersion,
    .observe =
        [](bool on) noexcept {
          observe(*connected_core, on);
          observe_devices(on);
        },
    .describe = describe_handle,
    .watch_storage = [](void* storage) noexcept { c10::raw::weak_intrusive_ptr::incref(as_storage(storage)); },
    .storage_is_freed =
        [](void* storage) noexcept { return c10::raw::weak_intrusive_ptr::use_count(as_storage(storage)) == 0; },
    .unwatch_storage = [](void* storage) noexcept { c10::raw::weak_intrusive_ptr::decref(as_storage(storage)); },
    .parallel_for = run_in_parallel,
    .walk_graph = walk_graph,
    .pause = pause,
    .resume = resume,
    .next_sequence = []() noexcept { return at::sequence_number::peek(); },
    .mark_stream = mark_stream,
    .pass_marker = [](void* marker) noexcept { return pass_marker(*connected_core, marker); },
    .devices = {},
};

}  // namespace
}  // namespace opscope::torch_adapter

extern "C" __attribute__((visibility("default"))) const opscope::adapter::Framework* opscope_adapter(
    const opscope::adapter::Core* core) {
  if (core->version != opscope::adapter::kVersion) return nullptr;
  opscope::torch_adapter::connected_core = core;
  static opscope::adapter::Framework framework = opscope::torch_adapter::kFramework;
  framework.devices = opscope::torch_adapter::connect_devices(*core);
  return &framework;
}
