#pragma once

namespace opscope {

// By which `opscope run` hands its settings to the processes below it. DeepSpeed's launcher passes on to other machines
// only the variables with certain prefixes, of which this is one.
inline constexpr const char* kRunVariable = "PYTHON_OPSCOPE_RUN";

}  // namespace opscope
