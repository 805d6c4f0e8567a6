#include "tensor_info.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "digest_way.h"

namespace opscope::torch_adapter {
namespace {

using c10::DispatchKey;

constexpr const char* kCpu = "cpu";
constexpr c10::DispatchKeySet kOrdinaryKeys{DispatchKey::CPU, DispatchKey::ADInplaceOrView, DispatchKey::AutogradCPU,
                                            DispatchKey::AutocastCPU};
constexpr c10::DispatchKeySet kTransformKeys{DispatchKey::FuncTorchBatched, DispatchKey::FuncTorchGradWrapper,
                                             DispatchKey::Batched, DispatchKey::Functionalize};
constexpr c10::DispatchKeySet kLazyValueKeys{DispatchKey::Conjugate, DispatchKey::Negative, DispatchKey::ZeroTensor};

DType to_dtype(c10::ScalarType type) {
  using c10::ScalarType;
  switch (type) {
    case ScalarType::Double: return DType::kFloat64;
    case ScalarType::Float: return DType::kFloat32;
    case ScalarType::Half: return DType::kFloat16;
    case ScalarType::BFloat16: return DType::kBFloat16;
    case ScalarType::Float8_e4m3fn: return DType::kFloat8E4M3;
    case ScalarType::Float8_e5m2: return DType::kFloat8E5M2;
    case ScalarType::Long: return DType::kInt64;
    case ScalarType::Int: return DType::kInt32;
    case ScalarType::Short: return DType::kInt16;
    case ScalarType::Char: return DType::kInt8;
    case ScalarType::UInt64: return DType::kUInt64;
    case ScalarType::UInt32: return DType::kUInt32;
    case ScalarType::UInt16: return DType::kUInt16;
    case ScalarType::Byte: return DType::kUInt8;
    case ScalarType::Bool: return DType::kBool;
    case ScalarType::ComplexDouble: return DType::kComplex128;
    case ScalarType::ComplexFloat: return DType::kComplex64;
    case ScalarType::ComplexHalf: return DType::kComplex32;
    default: return DType::kOther;
  }
}

bool is_fake(const c10::TensorImpl& tensor) {
  return !tensor.key_set().has_backend(c10::BackendComponent::MetaBit) && tensor.unsafe_storage() &&
         tensor.unsafe_storage().device_type() == c10::DeviceType::Meta;
}

// A subclass may answer device() in Python, so its storage is asked instead.
const char* device_of(const c10::TensorImpl& tensor) {
  if (!tensor.key_set().has(DispatchKey::Python)) return device_name(tensor.device());
  return tensor.unsafe_storage() ? device_name(tensor.unsafe_storage().device()) : "";
}

// Why the tensor is no plain array of numbers in its storage, or null.
const char* special_kind(const c10::TensorImpl& tensor) {
  const c10::DispatchKeySet keys = tensor.key_set();
  if (tensor.is_nested()) return "nested";
  if (tensor.is_sparse() || tensor.is_sparse_compressed()) return "sparse";
  if (tensor.is_quantized()) return "quantized";
  if (keys.has_any(kTransformKeys)) return "transformed";
  if (keys.has_any(kLazyValueKeys)) return "lazy";
  if (!tensor.unsafe_storage()) return "opaque";
  if (is_fake(tensor)) return "fake";
  if (keys.has(DispatchKey::Python) && tensor.unsafe_storage().data() == nullptr) return "subclass";
  return nullptr;
}

// A storage can be shrunk under its tensors, as sharded training does to free parameters.
bool lies_within(const adapter::Tensor& tensor, std::size_t storage_bytes) {
  std::int64_t last = tensor.offset;
  for (std::uint32_t i = 0; i < tensor.rank; ++i) {
    if (tensor.shape[i] == 0) return true;
    last += (tensor.shape[i] - 1) * tensor.strides[i];
  }
  return static_cast<std::size_t>(last + 1) * traits(tensor.dtype).bytes <= storage_bytes;
}

void add_memory(adapter::Tensor& result, c10::StorageImpl* storage) {
  result.storage = storage;
  const bool is_cpu = storage->device_type() == c10::DeviceType::CPU;
  result.is_on_device = !is_cpu || host_counts_as_device();
  const bool has_values =
      is_cpu || (storage->device_type() != c10::DeviceType::Meta && digest_way() != DigestWay::kOff);
  if (has_values && lies_within(result, storage->nbytes())) {
    // An empty storage has no address, and any will do for reading nothing.
    result.memory = storage->nbytes() == 0 ? static_cast<const void*>(storage) : storage->data();
  }
}

// Its values stand for it, which keeps the data flow through it and gives it statistics.
adapter::Tensor describe_sparse(const adapter::Tensor& whole, const at::Tensor& values) {
  adapter::Tensor result = describe_tensor(*values.unsafeGetTensorImpl());
  result.identity = whole.identity;
  result.requires_grad = whole.requires_grad;
  result.special = whole.special;
  result.dense_shape = whole.shape;
  result.dense_rank = whole.rank;
  return result;
}

// One that fills its storage is described as that row of numbers.
void flatten_nested(adapter::Tensor& result, const c10::TensorImpl& tensor) {
  static constexpr std::int64_t kStride = 1;
  static std::mutex mutex;
  static auto* const lengths = new std::set<std::int64_t>;
  if (tensor.key_set().has(DispatchKey::Python) || result.dtype == DType::kOther) return;
  const std::int64_t length = tensor.numel();
  if (static_cast<std::size_t>(length) * traits(result.dtype).bytes != tensor.unsafe_storage().nbytes()) return;
  const std::lock_guard lock(mutex);
  result.shape = &*lengths->insert(length).first;
  result.strides = &kStride;
  result.rank = 1;
  add_memory(result, tensor.unsafe_storage().unsafeGetStorageImpl());
}

}  // namespace

at::Tensor sparse_values(const c10::TensorImpl& tensor) {
  if (const auto* sparse = dynamic_cast<const at::SparseTensorImpl*>(&tensor)) return sparse->values();
  if (const auto* sparse = dynamic_cast<const at::SparseCsrTensorImpl*>(&tensor)) return sparse->values();
  return {};
}

adapter::Tensor describe_tensor(const c10::TensorImpl& tensor) {
  adapter::Tensor result;
  const c10::ScalarType type = tensor.dtype().toScalarType();
  result.identity = &tensor;
  result.dtype = to_dtype(type);
  result.requires_grad = tensor.requires_grad();

  // The "default" accessors skip a subclass's overrides, which would run Python.
  const bool has_shape = !tensor.is_nested() && !tensor.has_symbolic_sizes_strides();
  if (has_shape) {
    const c10::IntArrayRef shape = tensor.sizes_default();
    result.shape = shape.data();
    result.rank = static_cast<std::uint32_t>(shape.size());
  }
  const bool is_ordinary = (tensor.key_set() | kOrdinaryKeys) == kOrdinaryKeys && tensor.unsafe_storage();
  result.device = is_ordinary ? kCpu : device_of(tensor);

  const char* special = is_ordinary ? nullptr : special_kind(tensor);
  if (special == nullptr && result.dtype == DType::kOther) special = dtype_name(type);
  if (special == nullptr && !has_shape) special = "symbolic";
  if (special != nullptr) {
    result.special = special;
    if (const at::Tensor values = sparse_values(tensor); values.defined()) return describe_sparse(result, values);
    result.storage = tensor.unsafe_storage().unsafeGetStorageImpl();
    if (tensor.is_nested() && result.storage != nullptr) flatten_nested(result, tensor);
    return result;
  }

  result.strides = tensor.strides_default().data();
  result.offset = tensor.storage_offset_default();
  add_memory(result, tensor.unsafe_storage().unsafeGetStorageImpl());
  return result;
}

bool is_wrapper(const c10::TensorImpl& tensor) {
  const c10::DispatchKeySet keys = tensor.key_set();
  if (keys.has_any(kTransformKeys)) return true;
  return keys.has(DispatchKey::Python) && !c10::impl::tls_is_dispatch_key_excluded(DispatchKey::Python) &&
         !is_fake(tensor);
}

const char* dtype_name(c10::ScalarType type) {
  const DType dtype = to_dtype(type);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return dtype == DType::kOther ? c10::toString(type) : traits(dtype).name.data();
}

const char* device_name(c10::Device device) {
  if (device.is_cpu()) return kCpu;
  static std::mutex mutex;
  static auto* const names = new std::unordered_map<c10::Device, std::string>;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = names->try_emplace(device);
  if (is_new) entry->second = device.str();
  return entry->second.c_str();
}

}  // namespace opscope::torch_adapter
