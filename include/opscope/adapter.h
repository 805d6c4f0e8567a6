// The function table between libopscope and a framework adapter.
//
// The adapter is compiled on the user's machine, with the user's compiler and the framework's flags, so only plain
// data and function pointers cross this line. No function in either table throws.
#pragma once

#include <cstddef>
#include <cstdint>

#include "opscope/adapter_devices.h"
#include "opscope/dtype.h"
#include "opscope/op_types.h"

namespace opscope::adapter {

// Raised with every change to this file.
inline constexpr std::uint32_t kVersion = 10;

struct Tensor {
  const void* identity = nullptr;  // compared, never followed
  void* storage = nullptr;         // the framework's handle; null if it has none
  const void* memory = nullptr;    // the storage's first byte; null if it has no values
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;  // null if it is no plain array
  std::int64_t offset = 0;                // in elements
  const char* device = "";                // these two must stay at their address for good
  const char* special = "";
  const std::int64_t* dense_shape = nullptr;  // of a sparse tensor, whose stored values the other fields describe
  std::uint32_t dense_rank = 0;
  std::uint32_t rank = 0;
  std::uint32_t item = 0;  // its position in a list, counted from 1; 0 outside lists
  std::uint16_t slot = 0;
  DType dtype = DType::kOther;
  Access access = Access::kRead;
  bool requires_grad = false;
  bool is_on_device = false;  // so the host must not read its memory
  bool is_in_flight = false;  // on the host, in a copy with a device that does not block
};

// Whether it is on the host, and so large that an op which touches a few rows should not have all of it read.
inline bool is_large_table(const Tensor& tensor) {
  if (tensor.memory == nullptr || tensor.strides == nullptr || tensor.is_on_device || tensor.dense_rank != 0)
    return false;
  std::uint64_t bytes = traits(tensor.dtype).bytes;
  for (std::uint32_t axis = 0; axis < tensor.rank; ++axis) bytes *= static_cast<std::uint64_t>(tensor.shape[axis]);
  return bytes >= kLargeTableBytes;
}

struct Scalar {
  std::int64_t bits = 0;  // an integer, a double's bits, or 0 or 1
  const char* text = nullptr;
  std::uint32_t item = 0;
  std::uint16_t slot = 0;
  ScalarKind kind = ScalarKind::kInteger;
};

// Must stay unchanged at its address for good.
struct OpType {
  const char* name = "";
  OpKind kind = OpKind::kCompute;
  bool returns_tensors = true;
  const char* const* slots = nullptr;  // the names of its arguments, then of its results
  std::size_t slot_count = 0;
  bool is_copy = false;  // it overwrites its first tensor with its second
};

struct OpStart {
  const OpType* type = nullptr;
  const Tensor* tensors = nullptr;  // the ones that are only read must stay valid until the op's end
  std::size_t tensor_count = 0;
  const Scalar* scalars = nullptr;
  std::size_t scalar_count = 0;
  std::uint64_t thread = 0;
  std::uint64_t next_sequence = 0;  // the number that this thread's next autograd node will get
  bool grad_enabled = false;
  bool in_backward = false;     // also between nodes, as in a callback at the end of the pass
  const char* group = nullptr;  // of processes, if all its members must make this call
  std::uint32_t group_size = 0;
  bool writes_rows = false;            // its first tensor is a large table, of which it changes only these rows
  const std::int64_t* rows = nullptr;  // along the first axis; they must stay valid until the op's end
  std::size_t row_count = 0;
};

struct OpEnd {
  const Tensor* outputs = nullptr;  // the arguments that it wrote, then its other results
  std::size_t output_count = 0;
  std::uint64_t next_sequence = 0;
  bool threw = false;
  bool inputs_are_gone = false;  // a compiled region frees them as it goes
};

// An autograd node: the thread that made it and its number there, or the leaf whose gradient it accumulates.
struct NodeRef {
  std::uint64_t thread = 0;
  std::uint64_t sequence = 0;
  const Tensor* leaf = nullptr;
  std::uint32_t input = 0;  // when it is the target of an edge
};

struct NodeStart {
  const char* name = "";
  NodeRef node;
  const NodeRef* edges = nullptr;
  std::size_t edge_count = 0;
};

// What libopscope offers. Ops and nodes nest, and each ends on the thread on which it began.
struct Core {
  std::uint32_t version;
  bool (*is_recording)() noexcept;
  void (*begin_op)(const OpStart*) noexcept;
  void (*end_op)(const OpEnd*) noexcept;
  void (*begin_node)(const NodeStart*) noexcept;
  void (*end_node)(const Tensor* leaf, const Tensor* gradient) noexcept;  // both null unless it accumulated one
  // The program is making the autograd node with this number itself, as a custom function does.
  void (*create_node)(std::uint64_t thread, std::uint64_t sequence) noexcept;
  void (*fail)(const char* reason) noexcept;
  void (*warn)(const char* message) noexcept;
  DeviceCore devices;
};

using NodeVisitor = void (*)(void* context, std::uint64_t sequence, void* leaf);

// What an adapter offers.
struct Framework {
  std::uint32_t version;
  void (*observe)(bool on) noexcept;
  // `handle` is whatever the framework's Python side names a tensor by. The result lasts as long as the tensor.
  bool (*describe)(void* handle, Tensor* tensor) noexcept;
  // A watched storage is freed when it otherwise would be, but its handle is not used again for another.
  void (*watch_storage)(void* storage) noexcept;
  bool (*storage_is_freed)(void* storage) noexcept;
  void (*unwatch_storage)(void* storage) noexcept;
  void (*parallel_for)(std::size_t count, void (*task)(void* context, std::size_t index), void* context);

  // Visits each autograd node below these handles. `leaf` is a handle for a node that accumulates, and otherwise null.
  void (*walk_graph)(void* const* roots, std::size_t count, NodeVisitor visit, void* context);

  // Stops reporting this thread's ops, and fills in what `start` says of the thread. If they are not being reported, as
  // within an op, it returns false and no resume() is due.
  bool (*pause)(OpStart* start) noexcept;
  void (*resume)() noexcept;
  std::uint64_t (*next_sequence)() noexcept;  // as in OpStart

  // Puts a marker into the device's current stream; null if it has none. Once the device has come to it, the second
  // returns true and takes it back. That is asked on a thread which does nothing else. Neither waits.
  void* (*mark_stream)(const char* device) noexcept;
  bool (*pass_marker)(void* marker) noexcept;

  Devices devices;
};

// An adapter exports this function, which returns null if the versions differ.
inline constexpr const char* kEntryPointName = "opscope_adapter";
using EntryPoint = const Framework* (*)(const Core*);

}  // namespace opscope::adapter
