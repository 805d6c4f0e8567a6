#pragma once

#include <map>

#include "analysis/compare/blame/suspect.h"
#include "trace/saved_tensors.h"

namespace opscope {

// Holds the tensors that both of two aligned runs have saved against each other.
class SavedPairs {
 public:
  SavedPairs(const RunIndex& reference, const RunIndex& candidate, const CompareOptions& options, Warnings& warnings);

  // Those of all paired ops.
  std::vector<SavedPair> all();
  void add_to(std::span<TensorRow> rows);

  // Gives a finding its own tensors, or else the way to save them.
  void add_to(Divergence& finding, const Suspect& suspect);

 private:
  std::shared_ptr<const ExactDifference> measure(const Value& reference, const Value& value, std::uint64_t step);
  void add_ports(const OpInstance& reference_instance, const OpInstance& instance, std::vector<SavedPair>& pairs);

  const RunIndex& reference_;
  const RunIndex& candidate_;
  const CompareOptions& options_;
  std::vector<std::string> damage_;
  SavedTensors reference_tensors_;
  SavedTensors candidate_tensors_;
  std::map<std::pair<ValueId, ValueId>, std::shared_ptr<const ExactDifference>> differences_;
};

}  // namespace opscope
