// The files of src/report/html/assets, which the build embeds.
#pragma once

#include <span>

#include "base/embedded_file.h"

namespace opscope::html {

// In order of path.
std::span<const EmbeddedFile> assets();

}  // namespace opscope::html
