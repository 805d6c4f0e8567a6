#include "plan/format.h"

namespace opscope::plan {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace opscope::plan
