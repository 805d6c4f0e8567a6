#pragma once

#include <c10/core/Storage.h>

namespace sim {

// Gives the device each op of ATen that has a CPU kernel.
void register_kernels();

// For the most common ops.
void register_autocast();

void resize_storage(const c10::Storage& storage, std::size_t bytes);

}  // namespace sim
