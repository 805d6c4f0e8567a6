#include "api/memory.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "python/bindings.h"
#include "report/results/memory_report.h"

namespace opscope::python {
namespace nb = nanobind;

void bind_memory(nb::module_& module) {
  nb::class_<MemoryUse>(module, "MemoryUse")
      .def("json", memory_json)
      .def("text", [](const MemoryUse& use) { return memory_text(use); })
      .def("write_timeline", write_memory_timeline);
  module.def(
      "memory",
      [](const std::filesystem::path& recording, const std::string& steps) {
        return measure_memory(recording, StepRange::parse(steps));
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace opscope::python
