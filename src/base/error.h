#pragma once

#include <stdexcept>
#include <string>

namespace opscope {

// A failure whose message is complete enough to show to the user as it is.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// "ACTION: No space left on device"
Error system_failure(const std::string& action, int error_number);

}  // namespace opscope
