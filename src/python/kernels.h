#pragma once

#include <nanobind/nanobind.h>

namespace opscope::python {

void bind_kernels(nanobind::module_& module);
void bind_native_methods(nanobind::module_& module);

}  // namespace opscope::python
