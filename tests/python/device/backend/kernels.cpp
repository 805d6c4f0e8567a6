// Every op is the CPU's kernel, run twice: at once on the preview, and late on the actual memory.
#include "kernels.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <algorithm>
#include <limits>

#include "memory.h"
#include "streams.h"

namespace sim {
namespace {

using torch::jit::Stack;

constexpr c10::DispatchKeySet kDeviceKeys(c10::DispatchKey::PrivateUse1);

struct WithinKernel {
  at::DisableRecordFunctionGuard unobserved;
  c10::impl::ForceDispatchKeyGuard plain{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset | c10::python_ks};
};

bool is_on_device(const at::Tensor& tensor) { return tensor.defined() && tensor.device().type() == kType; }

// A CPU tensor over the same numbers. Like a kernel's pointer, it keeps nothing alive.
at::Tensor on_host(const at::Tensor& tensor, Copy copy = Copy::kActual) {
  const void* const data = tensor.storage().data();
  void* const address = is_on_device(tensor) ? host_address(data, copy) : const_cast<void*>(data);
  c10::Storage storage({}, tensor.storage().nbytes(), {address, c10::kCPU}, c10::GetDefaultCPUAllocator(), true);
  at::Tensor alias = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

template <class Change>
c10::IValue with_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) return value.toTensor().defined() ? c10::IValue(change(value.toTensor())) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(with_tensors(item, change));
  return list;
}

template <class Change>
Stack with_tensors(const Stack& values, const Change& change) {
  Stack changed;
  changed.reserve(values.size());
  for (const c10::IValue& value : values)
    changed.push_back(value.isDevice() ? c10::Device(c10::kCPU) : with_tensors(value, change));
  return changed;
}

at::Tensor filled_if_asked(const at::Tensor& fresh) {
  const at::Context& context = at::globalContext();
  if (context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory() && fresh.is_floating_point())
    fresh.fill_(std::numeric_limits<double>::quiet_NaN());
  return fresh;
}

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                         std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return filled_if_asked(
      at::detail::empty_strided_generic(sizes, strides, device_allocator(), kDeviceKeys, c10::dtype_or_default(dtype)));
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                 std::optional<at::Device> device, std::optional<bool> /*pinned*/,
                 std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return filled_if_asked(
      at::detail::empty_generic(sizes, device_allocator(), kDeviceKeys, c10::dtype_or_default(dtype), format));
}

void reshape(const at::Tensor& tensor, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const std::size_t bytes =
      at::detail::computeStorageNbytes(sizes, strides, tensor.itemsize(), tensor.storage_offset());
  if (bytes > tensor.storage().nbytes()) resize_storage(tensor.storage(), bytes);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
}

const at::Tensor& resize(const at::Tensor& tensor, c10::IntArrayRef sizes, std::optional<at::MemoryFormat> format) {
  if (tensor.sizes() != sizes || format)
    reshape(tensor, sizes, at::detail::empty_meta(sizes, tensor.scalar_type(), format).strides());
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): as its schema demands
}

at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const WithinKernel within;
  const c10::Stream stream = current_stream((is_on_device(from) ? from : to).device());
  const at::Tensor& maybe_host = is_on_device(from) ? to : from;
  const bool is_late = is_on_device(maybe_host) || (non_blocking && is_pinned(maybe_host.storage().data()));
  const c10::Stream other = is_on_device(maybe_host) ? current_stream(to.device()) : stream;
  if (is_on_device(to)) on_host(to, Copy::kPreview).copy_(on_host(from, Copy::kPreview));
  if (is_late && !is_on_device(maybe_host)) note_use(maybe_host.storage().data(), stream);
  // Pageable memory is staged at once.
  const at::Tensor source = is_on_device(from) || is_late ? on_host(from) : from.clone();
  wait_for_event(stream, record_event(other));
  launch(stream, [source, target = on_host(to)] {
    const WithinKernel late;
    target.copy_(source);
  });
  wait_for_event(other, record_event(stream));
  if (!is_late && (!non_blocking || !is_on_device(to))) synchronize(record_event(stream));
  return to;
}

// A tensor on the device, and its stand-in on the host.
using Pairs = std::vector<std::pair<at::Tensor, at::Tensor>>;

// Makes the device's tensors what the preview's have become. Returns its results, and adds the new ones to `made`.
Stack adopt(const Stack& previews, const Pairs& arguments, c10::Device device, Pairs& made) {
  for (const auto& [tensor, preview] : arguments) {
    if (tensor.sizes() != preview.sizes() || tensor.strides() != preview.strides())
      reshape(tensor, preview.sizes(), preview.strides());
    if (preview.storage().data() != host_address(tensor.storage().data(), Copy::kPreview))
      on_host(tensor, Copy::kPreview).copy_(preview);
  }
  return with_tensors(previews, [&](const at::Tensor& preview) {
    const auto argument =
        std::ranges::find_if(arguments, [&](const auto& pair) { return pair.second.is_same(preview); });
    if (argument != arguments.end()) return made.emplace_back(argument->first, at::Tensor()).first;
    const at::Tensor dense = preview.is_non_overlapping_and_dense() ? preview : preview.contiguous();
    const at::Tensor result = empty_strided(dense.sizes(), dense.strides(), dense.scalar_type(), {}, device, {});
    on_host(result, Copy::kPreview).copy_(dense);
    return made.emplace_back(result, dense).first;
  });
}

// Random numbers are drawn only once, from the CPU's generator, so that a program has those that it has on the CPU.
Task copying_of_previews(const c10::OperatorHandle& op, const Stack& arguments, const Pairs& made) {
  Pairs copies;
  const auto add = [&](const at::Tensor& tensor) {
    return copies.emplace_back(on_host(tensor), on_host(tensor, Copy::kPreview).clone()).first;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (op.schema().is_mutable({c10::SchemaArgType::input, i})) with_tensors(arguments[i], add);
  }
  for (const auto& [result, preview] : made) add(result);
  return [copies] {
    const WithinKernel within;
    for (const auto& [target, source] : copies) target.copy_(source);
  };
}

Task running_again(const c10::OperatorHandle& op, const Stack& arguments, const Pairs& made, Stack* results) {
  const Stack actual = with_tensors(arguments, [](const at::Tensor& tensor) {
    if (is_on_device(tensor)) return on_host(tensor);
    return tensor.unsafeGetTensorImpl()->is_wrapped_number() ? tensor : tensor.clone();
  });
  std::vector<at::Tensor> targets;
  for (const auto& [result, preview] : made) targets.push_back(preview.defined() ? on_host(result) : at::Tensor());
  return [op, actual, targets, results] {
    const WithinKernel within;
    Stack stack = actual;
    op.callBoxed(stack);
    auto target = targets.begin();
    with_tensors(stack, [&](const at::Tensor& result) {
      if (target->defined()) target->copy_(result);
      return *target++;
    });
    if (results != nullptr) *results = std::move(stack);
  };
}

void compute(const c10::OperatorHandle& op, Stack* stack) {
  const WithinKernel within;
  const Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  Pairs pairs;
  Stack previews = with_tensors(arguments, [&](const at::Tensor& tensor) {
    return is_on_device(tensor) ? pairs.emplace_back(tensor, on_host(tensor, Copy::kPreview)).second : tensor;
  });
  const auto named = std::ranges::find_if(arguments, &c10::IValue::isDevice);
  const c10::Device device = pairs.empty() ? named->toDevice() : pairs.front().first.device();
  for (const auto& [tensor, preview] : pairs) {
    TORCH_CHECK(tensor.device() == device, "Expected all tensors to be on the same device, in ", op.schema().name());
  }
  op.callBoxed(previews);
  Pairs made;
  Stack results = adopt(previews, pairs, device, made);

  const c10::Stream stream = current_stream(device);
  const bool returns_numbers = !results.empty() && std::ranges::all_of(results, &c10::IValue::isScalar);
  launch(stream, op.hasTag(at::Tag::nondeterministic_seeded)
                     ? copying_of_previews(op, arguments, made)
                     : running_again(op, arguments, made, returns_numbers ? &results : nullptr));
  const bool shape_depends_on_values = op.hasTag(at::Tag::dynamic_output_shape) && op.schema().name() != "aten::index";
  if (returns_numbers || shape_depends_on_values) synchronize(record_event(stream));
  stack->insert(stack->end(), results.begin(), results.end());
}

// The CPU's kernels of these read no memory, and serve any device.
void rearrange(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

bool only_rearranges(const c10::OperatorHandle& op) {
  const auto is_view = [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  };
  return std::ranges::any_of(op.schema().returns(), is_view) || op.hasTag(at::Tag::inplace_view) ||
         op.schema().name() == "aten::set_" || op.schema().name() == "aten::is_set_to";
}

}  // namespace

void resize_storage(const c10::Storage& storage, std::size_t bytes) {
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr fresh = device_allocator()->allocate(bytes);
  const std::size_t kept = std::min(bytes, storage.nbytes());
  if (kept != 0) device_allocator()->copy_data(fresh.get(), storage.data(), kept);
  storage.set_data_ptr_noswap(std::move(fresh));
  storage.set_nbytes(bytes);
}

void register_kernels() {
  auto& library = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("_copy_from", copy);
  library.impl("record_stream",
               [](at::Tensor& tensor, c10::Stream stream) { note_use(tensor.storage().data(), stream); });
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::") || op->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1)) continue;
    const bool is_convolution = name.name == "aten::convolution" || name.name == "aten::convolution_backward";
    if (!op->hasKernelForDispatchKey(c10::DispatchKey::CPU) && !is_convolution) continue;
    library.impl(c10::toString(name).c_str(), only_rearranges(*op)
                                                  ? torch::CppFunction::makeFromBoxedFunction<rearrange>()
                                                  : torch::CppFunction::makeFromBoxedFunction<compute>());
  }
}

}  // namespace sim
