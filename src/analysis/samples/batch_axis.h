// Follows the samples of each batch through the ops, to the axis along which a later tensor has them.
#pragma once

#include <optional>

#include "trace/trace.h"

namespace opscope {

// Index i along the axis belongs to row `first + i / inner % count` of the batch. With one row, all of it does.
struct BatchAxis {
  const LoadedBatch* batch = nullptr;
  std::size_t axis = 0;
  std::int64_t inner = 1;
  std::int64_t first = 0;
  std::int64_t count = 1;

  bool operator==(const BatchAxis&) const = default;
};

// Of one of the batch's own tensors.
std::optional<BatchAxis> axis_in_batch(const Trace& trace, const LoadedBatch& batch, const Value& tensor);

// Nothing if its rows are mixed or reordered, or come from no batch.
std::optional<BatchAxis> follow_batch_axis(const Trace& trace, const Value& target, std::uint64_t step);

}  // namespace opscope
