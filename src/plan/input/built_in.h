// The files of src/plan/data, which the build embeds.
#pragma once

#include <span>

#include "base/embedded_file.h"

namespace opscope::plan {

std::span<const EmbeddedFile> built_in_files();

}  // namespace opscope::plan
