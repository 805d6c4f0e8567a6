#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "api/diagnose.h"
#include "python/bindings.h"
#include "report/diagnosis_report.h"

namespace opscope::python {
namespace nb = nanobind;

void bind_analyses(nb::module_& module) {
  nb::class_<Diagnosis>(module, "Diagnosis")
      .def("json", diagnosis_json)
      .def("text", [](const Diagnosis& diagnosis, bool everything) {
        return diagnosis_text(diagnosis, everything ? Detail::kEverything : Detail::kScreenful);
      });
  module.def(
      "diagnose",
      [](const std::filesystem::path& recording, const std::string& steps) {
        return diagnose(recording, StepRange::parse(steps));
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace opscope::python
