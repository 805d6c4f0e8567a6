#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "opscope/dtype.h"

namespace opscope {

struct Op;
struct Trace;

// How often each op ran in each precision.
class OperatorStats {
 public:
  using Calls = std::array<std::uint64_t, 4>;  // float16, bfloat16, float32, other

  // A call counts under the first floating-point type among its outputs and then its inputs.
  void add(std::string_view op, std::span<const DType> dtypes);
  void add(const Trace& trace, const Op& op);

  const std::map<std::string, Calls, std::less<>>& calls() const { return calls_; }

 private:
  std::map<std::string, Calls, std::less<>> calls_;
};

}  // namespace opscope
