// The files that `opscope balance` shares with SAPP-PPB and MindFormers.
#pragma once

#include "plan/balance/description.h"
#include "plan/input/document.h"

namespace opscope::plan {

struct RecomputeKeys {
  std::string_view memory;
  std::string_view coefficient;
  std::string_view time;
  double usual_coefficient;
};

// In a layer description, by type.
inline constexpr std::array<RecomputeKeys, kRecomputeTypes.size()> kRecomputeKeys = {{
    {"memory_activation", "backward_coef", "backward_time", 0},
    {"memory_select_rec", "select_rec_coef", "select_rec_time", 0.04},
    {"memory_select_comm", "select_comm_coef", "select_comm_time", 0.125},
    {"memory_both_comm_select", "both_comm_select_coef", "both_comm_select_time", 0.165},
    {"memory_recompute", "recompute_coef", "recompute_time", 0.5},
}};

// From SAPP-PPB's JSON.
LayerDescription read_description(const DocumentNode& root);

// Counts by cell and type, from MindFormers' recompute, select_recompute and select_comm_recompute.
Placement typed_layers(const DocumentNode& recompute_config, const std::vector<int>& layers, int stages);

// A plan as `opscope balance` writes it: JSON, or MindFormers' offset and recompute keys.
Placement read_placement(const DocumentNode& root, const Problem& problem);

}  // namespace opscope::plan
