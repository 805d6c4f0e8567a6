#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/compare.h"
#include "api/diagnose.h"
#include "api/precision.h"
#include "python/bindings.h"
#include "report/precision_report.h"
#include "report/results/comparison_report.h"
#include "report/results/diagnosis_report.h"

namespace opscope::python {
namespace nb = nanobind;
using Path = std::filesystem::path;

void bind_analyses(nb::module_& module) {
  nb::class_<Diagnosis>(module, "Diagnosis")
      .def("json", diagnosis_json)
      .def("text", [](const Diagnosis& diagnosis, bool everything) {
        return diagnosis_text(diagnosis, everything ? Detail::kEverything : Detail::kScreenful);
      });
  nb::class_<Comparison>(module, "Comparison").def("json", comparison_json).def("text", comparison_text);
  module.def(
      "compare",
      [](const Path& reference, const std::optional<Path>& candidate, std::optional<double> loss_scale, bool exact,
         const std::optional<Path>& table, bool needs_saved_tensors) {
        return compare({reference, candidate, {.loss_scale = loss_scale, .exact = exact}, table, needs_saved_tensors});
      },
      nb::arg("reference"), nb::arg("candidate").none(), nb::arg("loss_scale").none(), nb::arg("exact"),
      nb::arg("table").none(), nb::arg("needs_saved_tensors"), nb::call_guard<nb::gil_scoped_release>());
  nb::class_<PrecisionAdvice>(module, "PrecisionAdvice").def("json", precision_json).def("text", precision_text);
  module.def(
      "precision",
      [](const Path& recording, const std::string& steps) { return precision(recording, StepRange::parse(steps)); },
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "diagnose",
      [](const Path& recording, const std::string& steps, const std::vector<std::string>& ignored) {
        return diagnose(recording, StepRange::parse(steps), ignored);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace opscope::python
