#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/tensorboard_feed.h"
#include "python/bindings.h"

namespace opscope::python {
namespace nb = nanobind;

void bind_tensorboard(nb::module_& module) {
  nb::class_<StepScalars>(module, "StepScalars")
      .def_ro("step", &StepScalars::step)
      .def_ro("unix_seconds", &StepScalars::unix_seconds)
      .def_ro("by_tag", &StepScalars::by_tag);
  nb::class_<BoardRun>(module, "BoardRun")
      .def_ro("name", &BoardRun::name)
      .def_ro("steps", &BoardRun::steps)
      .def_ro("diagnosis", &BoardRun::diagnosis)
      .def_ro("last_step", &BoardRun::last_step);
  nb::class_<TensorboardFeed>(module, "TensorboardFeed")
      .def(nb::init<std::filesystem::path, std::optional<std::uint64_t>>(), nb::arg("recording"),
           nb::arg("rank").none())
      .def("has_begun", &TensorboardFeed::has_begun)
      .def("poll", &TensorboardFeed::poll, nb::call_guard<nb::gil_scoped_release>())
      .def("is_over", &TensorboardFeed::is_over);
}

}  // namespace opscope::python
