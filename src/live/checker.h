#pragma once

#include <optional>
#include <string>
#include <utility>

#include "live/call.h"
#include "live/live.h"
#include "live/log_file.h"

namespace opscope::live {

// Looks at each floating-point result. Not thread-safe.
class Checker {
 public:
  void enable(const CheckerConfig& config);
  std::uint64_t disable();
  bool is_on() const { return config_.has_value(); }

  // The mode in which the op is to be checked, if at all. `forced` is that of the layer that it belongs to.
  std::optional<DebugMode> mode_for(const Call& call, std::optional<DebugMode> forced);

  void check(const Call& call, DebugMode mode, TensorSummary result);
  Numerics check_alone(std::string_view op, const TensorSummary& tensor, const Digest& digest, DebugMode mode);

  bool has_error() const { return error_.has_value(); }
  std::optional<std::string> take_error() { return std::exchange(error_, std::nullopt); }

 private:
  std::optional<CheckerConfig> config_;
  LogFile out_;
  std::uint64_t step_ = 0;
  std::optional<std::uint64_t> recorded_step_;  // that step_ stands for
  bool has_matched_ = false;
  bool has_warned_of_device_ = false;
  std::optional<std::string> error_;
};

}  // namespace opscope::live
