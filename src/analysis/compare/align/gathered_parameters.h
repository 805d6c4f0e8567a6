// What all ranks of a run hold together, which does not depend on how the work is divided among them.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/compare/measure/moments.h"
#include "analysis/summary.h"
#include "analysis/warning.h"
#include "base/selection.h"

namespace opscope {

// One rank's part of a tensor, which may be all of it.
struct HeldShard {
  Digest digest;
  std::vector<std::int64_t> offset;  // empty unless it is digested under its global indices
  std::vector<std::uint64_t> ranks;  // that hold these very bits, as far as the checksum tells
};

struct ParameterStep {
  std::vector<HeldShard> initial;
  std::vector<HeldShard> gradient;
  std::vector<HeldShard> updated;
};

struct ParameterHistory {
  std::string name;
  bool is_distributed = false;  // a DTensor, whose replicas are known to be such
  OpSummary user;               // the first op of its module's forward pass
  std::map<std::uint64_t, ParameterStep> steps;
};

// The results of one line in one module, on all ranks and micro-batches of a step.
struct LineResults {
  long double squares = 0;
  std::uint64_t count = 0;
  OpSummary op;
};

struct GatheredParameters {
  std::map<std::string, ParameterHistory> parameters;
  std::map<std::string, LineResults> activations;  // of the first step that trains
  std::optional<OpSummary> update;                 // one of the optimizer's ops
  double rounding = 0;                             // of the coarsest type in use
  std::set<std::uint32_t> ranks;                   // that train
  bool is_brief = false;                           // its digests are
  std::set<std::uint64_t> skipped_steps;           // by GradScaler
  Warnings warnings;                               // of the traces
};

// Is shown the windows of each rank in order.
void add_steps(GatheredParameters& gathered, const Trace& trace, StepRange steps);

// The first two shards that stand for the same elements and differ, or nothing.
std::optional<std::pair<const HeldShard*, const HeldShard*>> find_disagreement(const std::vector<HeldShard>& shards);

}  // namespace opscope
