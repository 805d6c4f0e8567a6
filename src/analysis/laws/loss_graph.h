// The forward ops that one pass's loss depends on, with or without a gradient.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analysis/laws/training.h"

namespace opscope::laws {

class LossGraph {
 public:
  LossGraph(const Training& training, const Pass& pass);

  const Training& training() const { return *training_; }
  const Trace& trace() const { return training_->trace; }
  const Pass& pass() const { return *pass_; }
  std::span<const Op* const> ops() const { return ops_; }  // in order

  // Null for a weight, and for what is older than the step.
  const Op* maker_of(const Value& value) const;
  std::span<const Op* const> readers_of(const Value& value) const;
  std::vector<const Value*> inputs_of(const Op& op) const;

  // Whether it depends on a parameter.
  bool is_learned(const Value& value) const;

  // The tensor that this one shows, copies or casts.
  const Value* through_copies(const Value* value) const;

  bool hides_ops() const;

 private:
  const Training* training_;
  const Pass* pass_;
  OpId floor_ = 0;
  std::vector<const Op*> ops_;
  std::unordered_map<ValueId, std::vector<const Op*>> readers_;
  std::unordered_set<ValueId> learned_;
};

}  // namespace opscope::laws
