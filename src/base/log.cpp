#include "base/log.h"

#include <unistd.h>

#include <cstdio>

#include "base/held_file.h"
#include "base/progress.h"

namespace opscope {

void warn(std::string_view message) noexcept {
  if (!is_standard_stream(STDERR_FILENO)) return;
  erase_progress();
  std::fprintf(stderr, "opscope: warning: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace opscope
