// python/opscope/_core.pyi describes this module.
#include "api/version.h"
#include "base/error.h"
#include "python/bindings.h"

NB_MODULE(_core, module) {
  // What a recording needs lives until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = opscope::version();
  const nanobind::exception<opscope::Error> error(module, "Error");
  error.attr("__module__") = "opscope";
  opscope::python::bind_recording(module);
  opscope::python::bind_vitals(module);
  opscope::python::bind_memory(module);
  opscope::python::bind_analyses(module);
  opscope::python::bind_report(module);
  opscope::python::bind_live(module);
}
