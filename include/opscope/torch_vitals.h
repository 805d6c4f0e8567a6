// The names that PyTorch's own vitals had, for code that was written against ATen/core/Vitals.h.
#pragma once

#include "opscope/vitals.h"

#define TORCH_VITAL_DEFINE(name) ::opscope::vitals_detail::Group opscope_vital_##name;
#define TORCH_VITAL_DECLARE(name) extern ::opscope::vitals_detail::Group opscope_vital_##name;
#define TORCH_VITAL(name, attribute) OPSCOPE_VITAL_STREAM(opscope_vital_##name, #name, #attribute)
