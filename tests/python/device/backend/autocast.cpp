#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "kernels.h"
#include "streams.h"

// Its header brings all of ATen.
namespace at::autocast {
TORCH_API at::ScalarType get_autocast_dtype(at::DeviceType device_type);
}

namespace sim {
namespace {

constexpr c10::DispatchKey kAutocast = c10::DispatchKey::AutocastPrivateUse1;

template <bool IsLowered>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard once(kAutocast);
  const at::ScalarType dtype = IsLowered ? at::autocast::get_autocast_dtype(kType) : at::kFloat;
  for (std::size_t i = stack->size() - op.schema().arguments().size(); i < stack->size(); ++i) {
    c10::IValue& argument = (*stack)[i];
    if (!argument.isTensor() || !argument.toTensor().defined()) continue;
    const at::Tensor tensor = argument.toTensor();
    if (tensor.is_floating_point() && tensor.scalar_type() != at::kDouble) argument = tensor.to(dtype);
  }
  op.callBoxed(stack);
}

}  // namespace

void register_autocast() {
  auto& all = *new torch::Library(torch::Library::IMPL, "_", kAutocast, __FILE__, __LINE__);
  if (!c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kAutocast))
    all.fallback(torch::CppFunction::makeFallthrough());
  auto& aten = *new torch::Library(torch::Library::IMPL, "aten", kAutocast, __FILE__, __LINE__);
  for (const char* name : {"linear", "matmul", "mm", "addmm", "bmm", "baddbmm", "conv1d", "conv2d"})
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<cast_and_call<true>>());
  for (const char* name : {"mse_loss", "l1_loss", "cross_entropy_loss", "nll_loss", "kl_div"})
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<cast_and_call<false>>());
}

}  // namespace sim
