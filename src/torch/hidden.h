#pragma once

#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "allocator.h"

namespace opscope::torch_adapter {

// Keeps opscope's own ops from the observer, the profiler, autograd, autocast and every Python mode. Without version
// counters, a buffer that was made in inference mode can be written outside it.
struct Hidden {
  at::DisableRecordFunctionGuard unobserved;
  c10::impl::ForceDispatchKeyGuard plain{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset | c10::python_ks};
  UnreportedAllocations unreported;
};

}  // namespace opscope::torch_adapter
