// Bindings for the work that bypasses the dispatcher: compiled code, kernels, their containers and CUDA graphs.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "ops/made_up_ops.h"
#include "python/addresses.h"
#include "python/kernels.h"
#include "record/core_table.h"
#include "record/opaque_call.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

// Each is its slot, its position in a tuple or 0, and itself.
using KernelTensors = std::vector<std::tuple<std::uint16_t, std::uint32_t, Address>>;
using KernelScalars =
    std::vector<std::tuple<std::uint16_t, std::uint32_t, std::variant<bool, std::int64_t, double, std::string>>>;
using Crossings = std::vector<std::pair<Address, std::uint32_t>>;

// Nothing is reported within one, so a thread has one at most.
thread_local OpaqueCall opaque_call;

bool begin_triton_kernel(const std::string& name, const std::vector<std::string>& slots, const KernelTensors& tensors,
                         const KernelScalars& numbers) {
  std::vector<OpaqueCall::Argument> arguments;
  for (const auto& [slot, item, tensor] : tensors) arguments.push_back({as_pointer(tensor), slot, item});
  std::vector<adapter::Scalar> scalars;
  for (const auto& [slot, item, value] : numbers) {
    adapter::Scalar& scalar = scalars.emplace_back(adapter::Scalar{.item = item, .slot = slot});
    if (const auto* text = std::get_if<std::string>(&value)) {
      std::tie(scalar.kind, scalar.text) = std::pair(ScalarKind::kText, text->c_str());
    } else if (const auto* real = std::get_if<double>(&value)) {
      std::tie(scalar.kind, scalar.bits) = std::pair(ScalarKind::kReal, std::bit_cast<std::int64_t>(*real));
    } else if (const auto* truth = std::get_if<bool>(&value)) {
      std::tie(scalar.kind, scalar.bits) = std::pair(ScalarKind::kBool, *truth ? 1 : 0);
    } else {
      scalar.bits = std::get<std::int64_t>(value);
    }
  }
  return opaque_call.begin_kernel(intern_op_type(kTritonNamespace + name, OpKind::kKernel, slots), arguments, scalars);
}

std::vector<Crossing> as_crossings(const Crossings& tensors) {
  std::vector<Crossing> crossings;
  for (const auto& [tensor, group] : tensors) crossings.push_back({as_pointer(tensor), group});
  return crossings;
}

void bind_containers(nb::module_& module) {
  module.def("enter_container", [](Address key, const std::string& name, bool is_optimizer, const Crossings& tensors) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) {
      recorder.enter_container(thread,
                               {.key = as_pointer(key),
                                .type = &hidden_kernel_type(kExtensionNamespace + name),
                                .is_optimizer = is_optimizer},
                               as_crossings(tensors));
    });
  });
  module.def("add_to_container", [](Address key, const Crossings& tensors) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) {
      recorder.add_to_container(thread, as_pointer(key), as_crossings(tensors));
    });
  });
  module.def("leave_container", [](Address key, const Crossings& tensors) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) {
      recorder.leave_container(thread, as_pointer(key), as_crossings(tensors));
    });
  });
}

void bind_cuda_graphs(nb::module_& module) {
  module.def("begin_capture", [](Address graph) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.begin_capture(as_pointer(graph)); });
  });
  module.def("end_capture",
             [] { with_recorder([](Recorder& recorder, ThreadState& /*thread*/) { recorder.end_capture(); }); });
  module.def("forget_graph", [](Address graph) {
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { recorder.forget_graph(as_pointer(graph)); });
  });
  module.def("begin_replay", [](Address graph) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.begin_replay(thread, as_pointer(graph)); });
  });
  module.def("end_replay", [](bool threw) {
    with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_replay(thread, threw); });
  });
}

}  // namespace

void bind_kernels(nb::module_& module) {
  module.def("is_observing", [] {
    bool answer = false;
    with_recorder([&](Recorder& recorder, ThreadState& /*thread*/) { answer = recorder.is_observing(); });
    return answer;
  });
  module.def("begin_region", [](const std::vector<Address>& inputs, const std::vector<Address>& mutated,
                                bool is_training_forward, bool is_backward) {
    return opaque_call.begin_region(as_pointers(inputs), as_pointers(mutated), is_training_forward, is_backward);
  });
  module.def("begin_triton_kernel", begin_triton_kernel);
  module.def("end_opaque_call",
             [](const std::vector<Address>& results, bool threw) { opaque_call.end(as_pointers(results), threw); });
  bind_containers(module);
  bind_cuda_graphs(module);
  bind_native_methods(module);
}

}  // namespace opscope::python
