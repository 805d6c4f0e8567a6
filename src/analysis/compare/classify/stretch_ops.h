// Walks over the ops of a stretch in both runs.
#pragma once

#include "analysis/compare/blame/stretch.h"
#include "analysis/compare/blame/suspect.h"

namespace opscope {

inline const OpMeaning& meaning_of(const Activations& run, const Activation& activation) {
  return run.trace().meaning(*activation.op);
}

// Whether it only shows or casts its parent.
inline bool repeats_parent(const Activations& run, const Activation& activation) {
  return activation.instance == nullptr || meaning_of(run, activation).keeps_values();
}

inline OpInstance instance_of(const Activation& activation) {
  return activation.instance != nullptr ? *activation.instance : OpInstance{activation.op};
}

struct Reader {
  const Activation* activation = nullptr;
  std::size_t operand = 0;  // among its parents
};

// The ops that compute something from it, through casts and views.
std::vector<Reader> readers_of(const Activations& run, const Activation& activation);

// What the reference computes on the way to the partner of the stretch's last anchor, from those of its agreeing ones.
std::vector<const Activation*> their_stretch(const Anchors& anchors, const OpStretch& stretch);

// For a finding at `blamed`, whose error is that of the stretch's last anchor.
Suspect suspect_in_stretch(const AnchorFlow& flow, DivergenceCause cause, const Activation& blamed);

}  // namespace opscope
