// The parts in which ATen ops digest a tensor. There are few enough to bound the number of ops, and they are small
// enough to keep the temporaries modest.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "opscope/device_digest.h"

namespace opscope::torch_adapter {

// A box of a tensor's numbers.
struct Slab {
  const char* data;
  int bytes;  // of a number
  std::int64_t first_index;
  std::vector<device::JointAxis> axes;  // the innermost comes first

  std::int64_t count() const;

  // Logical indices are consecutive within a run, which spans this many axes and numbers.
  std::size_t run_axes() const;
  std::int64_t run_length() const;

  // The fewest numbers that are both whole groups of the sketch and whole lines of the checksum.
  std::int64_t period() const;
  // Whether all runs begin equally far into a period.
  bool runs_are_in_phase() const;
  // Of a run with zeros before and after it that make it whole periods.
  std::int64_t padded_length() const;

  // As integers of the numbers' size. The program's own tensor is not used, since its count of references is watched.
  at::Tensor bits(c10::Device place) const;
};

// Fewer than 32, up to 2^34 numbers.
std::vector<Slab> slabs_of(const device::Job& job);

}  // namespace opscope::torch_adapter
