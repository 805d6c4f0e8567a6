#include "backend_work.h"

#include <ATen/core/Tensor.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <torch/version.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "op_info.h"

namespace opscope::torch_adapter {
namespace {

bool has_plain_storage(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() && value.toTensor().has_storage() &&
         !value.toTensor().unsafeGetTensorImpl()->is_python_dispatch();
}

bool is_in_gloos_loop() {
  std::array<void*, 64> frames{};
  const int depth = ::backtrace(frames.data(), static_cast<int>(frames.size()));
  return std::any_of(frames.begin(), frames.begin() + depth, [](const void* address) {
    Dl_info place{};
    return ::dladdr(address, &place) != 0 && place.dli_sname != nullptr &&
           std::string_view(place.dli_sname).starts_with("_ZN4c10d16ProcessGroupGloo7runLoop");
  });
}

}  // namespace

bool is_communication_worker() {
  constexpr bool kNamesGloosThreads = TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 11;
  std::array<char, 16> buffer{};
  pthread_getname_np(pthread_self(), buffer.data(), buffer.size());
  const std::string_view name = buffer.data();
  return name.starts_with("pt_gloo") || name.starts_with("pt_nccl") || name.starts_with("gloo") ||
         (!kNamesGloosThreads && is_in_gloos_loop());
}

void BackendBuffers::note(const at::RecordFunction& inner) {
  if (!is_clone(inner)) return;
  for (const c10::IValue& result : inner.outputs()) {
    if (has_plain_storage(result)) storages_.push_back(result.toTensor().storage().getWeakStorageImpl());
  }
}

bool BackendBuffers::search(c10::ArrayRef<const c10::IValue> arguments) {
  std::erase_if(storages_, [](const auto& storage) { return storage.expired(); });
  return std::any_of(arguments.begin(), arguments.end(), [&](const c10::IValue& argument) {
    return has_plain_storage(argument) && std::any_of(storages_.begin(), storages_.end(), [&](const auto& storage) {
             return storage._unsafe_get_target() == argument.toTensor().storage().unsafeGetStorageImpl();
           });
  });
}

}  // namespace opscope::torch_adapter
