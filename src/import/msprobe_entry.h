// One entry of a dump.json, once it is read and before it has its place in a trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/msprobe_names.h"

namespace opscope {

struct MsprobeTensor {
  std::uint16_t slot = 0;
  bool is_output = false;
  std::string name;
  DType dtype = DType::kOther;
  std::vector<std::int64_t> shape;
  std::optional<Digest> digest;
};

struct MsprobeEntry {
  std::string name;
  MsprobeKey key;
  std::string parent;  // the entry of the module that it ran in
  Op op;               // without its type, tensors and scalars
  std::vector<TextId> slots;
  std::vector<MsprobeTensor> tensors;
  std::vector<Scalar> scalars;
};

}  // namespace opscope
