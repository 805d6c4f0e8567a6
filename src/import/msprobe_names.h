// What msprobe packs into strings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "import/trace_builder.h"

namespace opscope {

// "Torch.cos.0.forward" or "Module.layers.0.norm.RMSNorm.forward.0"
struct MsprobeKey {
  std::string op;  // "Torch::cos", "Module::RMSNorm"
  std::string module;
  std::string module_type;  // empty unless it is a module's entry
  bool is_backward = false;
  std::string forward_key;            // of the same call
  std::optional<std::uint64_t> call;  // among those of its op or module
};

MsprobeKey parse_msprobe_key(std::string_view key);

// "File train.py, line 7, in step, \n loss.backward()"
Frame parse_msprobe_frame(std::string_view text, TraceBuilder& builder);

// "torch.float32", or MindSpore's "Float32"
DType parse_msprobe_dtype(std::string name);

// Python's JSON writer emits NaN, Infinity and -Infinity bare. This makes strings of them.
std::string quote_nonfinite(std::string_view json);

}  // namespace opscope
