#include "analysis/compare/classify/stretch_ops.h"

#include <algorithm>
#include <set>

namespace opscope {

std::vector<Reader> readers_of(const Activations& run, const Activation& activation) {
  std::set<ActivationId> copies{run.id_of(activation)};
  std::vector<Reader> readers;
  for (const Activation& later : std::span(run.all()).subspan(run.id_of(activation))) {
    const auto read = std::ranges::find_if(later.parents, [&](ActivationId id) { return copies.contains(id); });
    if (read == later.parents.end()) continue;
    if (repeats_parent(run, later)) {
      copies.insert(run.id_of(later));
    } else {
      readers.push_back({&later, static_cast<std::size_t>(read - later.parents.begin())});
    }
  }
  return readers;
}

std::vector<const Activation*> their_stretch(const Anchors& anchors, const OpStretch& stretch) {
  constexpr std::size_t kMostOps = 64;
  const Activations& reference = anchors.reference();
  std::set<std::uint32_t> agreeing_sites;
  for (ActivationId id = 0; id < stretch.last; ++id) {
    if (anchors[id].partner != nullptr && !std::ranges::binary_search(stretch.inner, id))
      agreeing_sites.insert(anchors[id].partner->site);
  }
  std::vector found{anchors[stretch.last].partner};
  for (std::size_t next = 0; next < found.size() && found.size() < kMostOps; ++next) {
    for (const ActivationId id : found[next]->parents) {
      if (!agreeing_sites.contains(reference[id].site) && std::ranges::count(found, &reference[id]) == 0)
        found.push_back(&reference[id]);
    }
  }
  std::ranges::sort(found);
  return found;
}

Suspect suspect_in_stretch(const AnchorFlow& flow, DivergenceCause cause, const Activation& blamed) {
  const Anchors& anchors = flow.anchors();
  const ActivationId last = flow.stretch().value_or(OpStretch{anchors.candidate().id_of(blamed)}).last;
  const Activation& ours = anchors.candidate()[last];
  const Activation& theirs = *anchors[last].partner;
  Suspect suspect{.cause = cause,
                  .instance = instance_of(blamed),
                  .error = anchors[last].error,
                  .expected = flow.allowed(last),
                  .is_confirmed = true};
  if (const Activation* partner = anchors[anchors.candidate().id_of(blamed)].partner)
    suspect.reference_instance = instance_of(*partner);
  if (anchors.tokens().is_in_place)
    std::tie(suspect.reference_value, suspect.value) = std::pair(theirs.value, ours.value);
  const bool has_tokens = anchors.reference()[anchors.reference().batches()[theirs.batch].entry].rows_per_token != 0 &&
                          anchors.reference().batches()[theirs.batch].is_looked_up;
  for (const TokenError& one : has_tokens ? anchors.token_errors(last) : std::vector<TokenError>()) {
    const TokenPlace place = anchors.tokens().places[one.token];
    if (one.error > suspect.expected && (!suspect.token || place < *suspect.token)) suspect.token = place;
  }
  if (const auto end = flow.worst_end()) {
    suspect.consequences.push_back({{Subject::kModelOutput}, ours.op->step, anchors[*end].error});
    suspect.consequence_count = 1;
  }
  return suspect;
}

}  // namespace opscope
