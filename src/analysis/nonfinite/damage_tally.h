// The findings and the harmless places of one process, gathered from its whole trace or from one window after another.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/nonfinite/damage.h"

namespace opscope {

class DamageTally {
 public:
  explicit DamageTally(StepRange steps) : steps_(steps) {}

  // Windows come in order.
  void add(const Lineage& lineage, const DamageReport& report, const DamageWindow& window = {});

  // All that follows is consequence.
  bool state_is_lost() const { return state_is_lost_; }

  const std::vector<Finding>& findings() const { return findings_; }

  // The first of each line that has made a harmless value.
  std::vector<OpId> first_harmless_ops() const;

  void move_into(Diagnosis& diagnosis) &&;

 private:
  // The layers of a model share their source lines, and one faulty line is one finding.
  using Line = std::pair<FrameId, Phase>;

  void add_findings(const Lineage& lineage, const DamageReport& report);
  void add_sent(const Lineage& lineage, const DamageReport& report, StepRange window);
  void add_harmless(const Lineage& lineage, const DamageReport& report, StepRange window);

  StepRange steps_;  // it ends at the first harmful birth, from which on cause and consequence cannot be told apart
  std::map<Line, std::size_t> harmful_lines_;
  std::vector<Finding> findings_;
  std::optional<std::uint64_t> last_damage_step_;
  std::vector<SentNonFinite> sent_;
  std::size_t stories_ = 0;
  std::map<std::pair<Line, Harmlessness>, Harmless> harmless_;
  bool state_is_lost_ = false;
  bool may_hide_in_subclass_ = false;
};

}  // namespace opscope
