// Holds the processes of a run against the laws of training.
#pragma once

#include <set>

#include "analysis/findings/diagnosis.h"
#include "analysis/laws/replicas.h"

namespace opscope {

class LawCheck {
 public:
  void add(const Trace& trace, StepRange steps, bool has_other_ranks);

  // Adds to the findings that the diagnosis has, which may explain these.
  void conclude(Diagnosis& diagnosis);

 private:
  void merge(laws::Verdicts own, std::uint32_t rank);
  void note(Law law, bool is_checked);

  laws::Verdicts verdicts_;
  laws::ReplicaCheck replicas_;
  std::set<Law> checked_;
  std::set<Law> unchecked_;
  std::set<std::uint32_t> training_ranks_;
};

}  // namespace opscope
