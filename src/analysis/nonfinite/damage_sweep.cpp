#include "analysis/nonfinite/damage_sweep.h"

#include <algorithm>
#include <ranges>

#include "trace/excerpt.h"

namespace opscope {
namespace {

class DamageSweep {
 public:
  DamageSweep(const Survey& survey, const DiagnosisScope& scope, Origins::Depth depth)
      : survey_(survey),
        stretches_(survey.stretches()),
        scope_(scope),
        depth_(depth),
        origins_(survey, depth),
        tally_(scope.steps) {}

  DamageTally run(std::size_t start) && {
    const auto [first_in_scope, end] = survey_.stretches_of(scope_.steps);
    for (std::size_t first = std::max(start, first_in_scope); first < end && !tally_.state_is_lost(); ++first) {
      if (!is_worth_reading(first)) continue;
      std::size_t last = first;
      std::uint64_t bytes = stretches_[first].bytes();
      for (std::size_t i = first + 1; i < end && bytes < survey_.window_bytes(); bytes += stretches_[i++].bytes()) {
        if (is_worth_reading(i)) last = i;
      }
      judge(first, last);
      first = last;
    }
    return std::move(tally_);
  }

 private:
  // A mask is listed from where its line first runs. Any Inf may be what the last exception complains of.
  bool is_worth_reading(std::size_t index) const {
    const Stretch& stretch = stretches_[index];
    return stretch.has(kMayHoldDamage) || index + 1 == stretches_.size() ||
           (stretch.has(kHasNonFinite) && (stretch.has(kHasNewLine) || index + 2 == stretches_.size()));
  }

  // The rules ask how the run began, which lines were harmless before, and whether the program trained on.
  Excerpt with_surroundings(std::size_t first, std::size_t last) const {
    constexpr std::size_t kMostHarmlessLines = 16;
    Excerpt excerpt(survey_);
    excerpt.add_before(first, 2);
    excerpt.add(first, last + 2);
    for (const auto other : {std::optional<std::size_t>(0), survey_.first_with(kHasLoss), survey_.last_with(kHasLoss),
                             survey_.last_with(kHasLoss, kMayHoldDamage), survey_.last_with(kHasUpdate),
                             std::optional(stretches_.size() - 1)})
      excerpt.add(other);
    const std::vector<OpId> harmless = tally_.first_harmless_ops();
    for (const OpId op : harmless | std::views::take(kMostHarmlessLines))
      excerpt.add(survey_.stretch_of(&Stretch::ops, op));
    return excerpt;
  }

  DamageWindow window_of(std::size_t first, std::size_t last) const {
    DamageWindow window{{stretches_[first].steps.first, stretches_[last].steps.end}};
    if (first != 0 && stretches_[first - 1].steps.end > window.steps.first)
      window.first_value = stretches_[first].values.first;
    if (last + 1 != stretches_.size() && stretches_[last + 1].steps.first < window.steps.end)
      window.last_value = stretches_[last].values.last;
    return window;
  }

  // A cause is told from the finite values around a birth, which its origins lack. Returns whether any were not read.
  bool add_births(const DamageReport& report, Excerpt& excerpt) const {
    constexpr std::size_t kMostBirths = 8;
    bool has_added = false;
    for (const Damage& damage : report.damage | std::views::take(kMostBirths)) {
      for (const Birth* birth : {&damage.culprit, damage.culprit.deliberate_inf}) {
        const auto stretch = birth != nullptr ? survey_.stretch_of(&Stretch::values, birth->value->id) : std::nullopt;
        if (!stretch || excerpt.has(*stretch)) continue;
        excerpt.add_before(*stretch, 2);
        excerpt.add(*stretch, *stretch + 2);
        has_added = true;
      }
    }
    return has_added;
  }

  void judge(std::size_t first, std::size_t last) {
    Excerpt excerpt = with_surroundings(first, last);
    const DamageWindow window = window_of(first, last);
    for (int readings_left = depth_ == Origins::Depth::kBirths ? 2 : 0;; --readings_left) {
      const Trace trace = excerpt.read(origins_, std::min(last + 1, stretches_.size() - 1));
      const Lineage lineage(trace);
      const DamageReport report = find_damage(lineage, scope_, window);
      if (readings_left == 0 || !add_births(report, excerpt)) return tally_.add(lineage, report, window);
    }
  }

  const Survey& survey_;
  const std::vector<Stretch>& stretches_;
  const DiagnosisScope& scope_;
  Origins::Depth depth_;
  Origins origins_;
  DamageTally tally_;
};

}  // namespace

DamageTally sweep_for_damage(const Survey& survey, const DiagnosisScope& scope, std::size_t first,
                             Origins::Depth depth) {
  return DamageSweep(survey, scope, depth).run(first);
}

}  // namespace opscope
