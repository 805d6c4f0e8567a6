// The definitions of docs/digest.md, written out plainly and sharing no code with the kernel.
#pragma once

#include <array>

#include "samples.h"

namespace opscope::testing {

struct Reference {
  Digest exact;  // the counts, min, max and checksum
  long double sum = 0;
  long double squares = 0;
  std::array<long double, kSketchSize> sketch{};
};

Reference reference_of(const Sample& sample);

// Exact fields must be equal, and sums as near as single-precision rounding allows.
void expect_matches(const Digest& digest, const Reference& reference);

}  // namespace opscope::testing
