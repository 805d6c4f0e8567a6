#include "base/error.h"

#include <system_error>

namespace opscope {

Error system_failure(const std::string& action, int error_number) {
  return Error{action + ": " + std::generic_category().message(error_number)};
}

}  // namespace opscope
