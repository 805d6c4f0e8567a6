// python/opscope/_accuracy.pyi describes this module. Its errors become the opscope.Error that _core registers.
#include "api/compare_accuracy.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

NB_MODULE(_accuracy, module) {
  namespace nb = nanobind;
  nb::module_::import_("opscope._core");
  module.def("compare_accuracy", opscope::compare_accuracy, nb::arg("reference"), nb::arg("candidate").none(),
             nb::arg("table"), nb::arg("loss_scale"), nb::arg("with_tensors"),
             nb::call_guard<nb::gil_scoped_release>());
}
