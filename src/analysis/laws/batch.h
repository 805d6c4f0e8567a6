// The data that one pass's loss was computed from.
#pragma once

#include <optional>

#include "analysis/laws/loss_graph.h"

namespace opscope::laws {

enum class BatchSource : std::uint8_t {
  kKept,  // a tensor that was there before the step
  kImported,
  kDrawn,
  kSliced,  // out of a larger tensor
  kLoader,
};

struct Batch {
  std::uint64_t checksum = 0;

  // These are of its largest tensor.
  BatchSource source = BatchSource::kKept;
  const Value* value = nullptr;
  const Op* op = nullptr;  // may be null
};

// Nothing if the loss has no data, or some has no checksum.
std::optional<Batch> batch_of(const LossGraph& graph);

// Each tensor that a loader gave it, on its own.
std::vector<Batch> loaded_tensors(const LossGraph& graph);

// The line that fetched it.
OpPlace locate_batch(const LossGraph& graph, const Batch& batch);

}  // namespace opscope::laws
