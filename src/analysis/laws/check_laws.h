// Holds the processes of a run against the laws of training.
#pragma once

#include <optional>
#include <set>

#include "analysis/findings/diagnosis.h"
#include "analysis/laws/replicas.h"

namespace opscope {

// What the laws say of one process by itself.
struct ProcessLaws {
  laws::Verdicts verdicts;
  std::set<Law> checked;
  std::set<Law> unchecked;
  std::optional<laws::Replica> replica;
};

// Nothing if it does not train.
std::optional<ProcessLaws> check_laws(const Trace& trace, StepRange steps, bool has_other_ranks);

class LawCheck {
 public:
  // In order of rank.
  void add(ProcessLaws process, std::uint32_t rank);

  // Adds to the findings that the diagnosis has, which may explain these.
  void conclude(Diagnosis& diagnosis);

 private:
  void merge(laws::Verdicts own, std::uint32_t rank);

  laws::Verdicts verdicts_;
  laws::ReplicaCheck replicas_;
  std::set<Law> checked_;
  std::set<Law> unchecked_;
  std::set<std::uint32_t> training_ranks_;
};

}  // namespace opscope
