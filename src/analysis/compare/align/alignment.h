#pragma once

#include <memory>

#include "analysis/compare/run_index.h"

namespace opscope {

// How many of a step's ops have a partner. Casts and an optimizer's own ops are left out.
struct Overlap {
  std::uint64_t theirs = 0;
  std::uint64_t ours = 0;
  std::uint64_t paired = 0;
};

// Sets the partners of the op instances of a step. Casts get none.
class OpAligner {
 public:
  OpAligner(RunIndex& reference, RunIndex& candidate);
  OpAligner(const OpAligner&) = delete;
  OpAligner& operator=(const OpAligner&) = delete;
  ~OpAligner();

  // Returns whether the programs are alike, so that they can be compared op by op.
  bool align(const StepIndex& theirs, const StepIndex& ours);

  // For programs that differ, whose ops pair only by accident. With `keeps_update`, those of the update stay paired.
  void unpair(const StepIndex& ours, bool keeps_update);

  Overlap overlap(const StepIndex& theirs, const StepIndex& ours) const;

 private:
  class Keys;
  struct Passes;

  void unpair_strangers(const StepIndex& ours);

  RunIndex& reference_;
  RunIndex& candidate_;
  std::unique_ptr<Passes> passes_;
};

}  // namespace opscope
