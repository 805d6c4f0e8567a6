// The CUDA kernels by themselves, for the tests and the benchmarks.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "device/nvrtc.h"
#include "python/bindings.h"

namespace opscope::python {
namespace nb = nanobind;

void bind_device(nb::module_& module) {
  module.def("cuda_kernels", [] {
    std::vector<std::string> names;
    for (const device::Kernel kernel : device::every_kernel()) names.push_back(name_of(kernel));
    return names;
  });
  module.def("cuda_kernel_code", [](const std::string& name, int capability) {
    for (const device::Kernel kernel : device::every_kernel()) {
      if (name_of(kernel) != name) continue;
      const std::string cubin = compile_kernel(capability, kernel);
      return nb::bytes(cubin.data(), cubin.size());
    }
    throw Error("there is no CUDA kernel called " + name);
  });
}

}  // namespace opscope::python
