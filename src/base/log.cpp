#include "base/log.h"

#include <cstdio>

#include "base/progress.h"

namespace opscope {

void warn(std::string_view message) noexcept {
  erase_progress();
  std::fprintf(stderr, "opscope: warning: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace opscope
