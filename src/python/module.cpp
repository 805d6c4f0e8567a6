#include "api/version.h"
#include "base/error.h"
#include "base/utf8.h"
#include "python/bindings.h"

namespace {

// A message may quote a file or a name that is not UTF-8, which nanobind's own translation could not raise.
void translate_error(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const opscope::Error& error) {
    PyErr_SetString(static_cast<PyObject*>(type), opscope::valid_utf8(error.what()).c_str());
  }
}

void bind_error(nanobind::module_& module) {
  const nanobind::exception<opscope::Error> error(module, "Error");
  error.attr("__module__") = "opscope";
  nanobind::register_exception_translator(translate_error, error.ptr());
}

}  // namespace

NB_MODULE(_core, module) {
  // What a recording needs lives until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = opscope::version();
  bind_error(module);
  opscope::python::bind_recording(module);
  opscope::python::bind_vitals(module);
  opscope::python::bind_memory(module);
  opscope::python::bind_device(module);
  opscope::python::bind_analyses(module);
  opscope::python::bind_report(module);
  opscope::python::bind_tensorboard(module);
  opscope::python::bind_live(module);
}
