#pragma once

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <vector>

#include "op_info.h"
#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// Finds the rows of its first argument to which a call is about to write. Returns false unless they are few and known.
bool find_written_rows(const OpInfo& info, c10::ArrayRef<const c10::IValue> arguments, const adapter::Tensor& table,
                       std::vector<std::int64_t>& rows);

}  // namespace opscope::torch_adapter
