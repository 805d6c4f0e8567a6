#pragma once

#include <cstddef>
#include <cstdint>

#include "digest/layout.h"

namespace opscope::digest {

// Copies the elements at `count` consecutive row-major positions, from `first` on, into a dense buffer.
void gather(const std::byte* data, const Layout& layout, std::size_t element_bytes, std::int64_t first,
            std::int64_t count, std::byte* out);

}  // namespace opscope::digest
