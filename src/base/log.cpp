#include "base/log.h"

#include <cstdio>

namespace opscope {

void warn(std::string_view message) noexcept {
  std::fprintf(stderr, "opscope: warning: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace opscope
