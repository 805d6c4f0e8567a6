// The lines that Paddle's tensor checker writes, in a file that may hold anything else between them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "digest/digest.h"

namespace opscope {

struct PaddleLine {
  std::optional<std::uint32_t> rank;  // from a launcher's prefix, or else the number of its device
  std::string_view device;
  std::string_view op;
  std::string_view tensor;
  DType dtype = DType::kOther;
  Digest digest;  // min, max and mean are as logged, so they may be infinite or NaN
};

struct PaddleScan {
  std::uint64_t lines = 0;
  std::uint64_t broken_lines = 0;
  std::uint64_t first_broken_line = 0;  // counted from 1
  bool last_line_is_cut = false;
  bool aborted = false;  // the checker ended the program
};

PaddleScan scan_paddle_log(std::string_view text, const std::function<void(const PaddleLine&)>& visit);

}  // namespace opscope
