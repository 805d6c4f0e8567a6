// Row sketches, as docs/digest.md defines them. A row is a vector along a tensor's last axis.
#pragma once

#include <array>
#include <span>

#include "digest/digest.h"
#include "opscope/device_rows.h"

namespace opscope {

inline constexpr std::size_t kRowSketchSize = device::kRowSums;

// Signed sums that are keyed by column alone, so that a row has the same ones wherever it stands.
using RowSketch = std::array<float, kRowSketchSize>;

// Of the first rows in row-major order, one for each entry of `sketches`. The tensor must have that many, and a real
// floating type. The result has the same bits whatever the strides and the threads.
void sketch_rows(const StridedTensor& tensor, std::span<RowSketch> sketches, ParallelFor parallel_for = nullptr);

}  // namespace opscope
