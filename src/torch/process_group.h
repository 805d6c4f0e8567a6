#pragma once

#include <ATen/core/ivalue.h>

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Fills in the group of a collective from its argument, which is the group or its name.
void describe_group(const c10::IValue& argument, adapter::OpStart& start);

// Whether this process has another rank than `root` in that group.
bool is_receiver(const c10::IValue& group, std::int64_t root);

}  // namespace opscope::torch_adapter
