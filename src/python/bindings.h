#pragma once

#include <nanobind/nanobind.h>

namespace opscope::python {

void bind_recording(nanobind::module_& module);
void bind_module_calls(nanobind::module_& module);
void bind_optimizers(nanobind::module_& module);
void bind_analyses(nanobind::module_& module);
void bind_device(nanobind::module_& module);
void bind_live(nanobind::module_& module);
void bind_memory(nanobind::module_& module);
void bind_report(nanobind::module_& module);
void bind_tensorboard(nanobind::module_& module);
void bind_vitals(nanobind::module_& module);
void bind_watch(nanobind::module_& module);

}  // namespace opscope::python
