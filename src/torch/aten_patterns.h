// The sketch and the checksum of a slab, made of ATen ops.
#pragma once

#include "aten_slabs.h"

namespace opscope::torch_adapter {

// device::key_of for each of these int64.
at::Tensor keys_of(const at::Tensor& numbers);

class SlabPatterns {
 public:
  SlabPatterns(const Slab& slab, c10::Device place);

  // `numbers` are finite, and have the slab's shape. They are overwritten or freed.
  at::Tensor sketch(at::Tensor numbers) const;
  at::Tensor checksum(const at::Tensor& bits) const;

 private:
  struct Tables;
  static const Tables& tables_on(c10::Device place);

  // A column with the key of each `span` numbers of the padded runs.
  at::Tensor keys_for(std::int64_t span) const;
  // A dense row for each run, padded with zeros to whole periods.
  at::Tensor padded(const at::Tensor& numbers) const;

  const Slab& slab_;
  const Tables& tables_;
  at::Tensor starts_;  // a column with each run's first index, if there are several
  at::Tensor group_keys_;
};

}  // namespace opscope::torch_adapter
