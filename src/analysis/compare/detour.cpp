#include "analysis/compare/detour.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/compare/gap.h"

namespace opscope {
namespace {

constexpr std::size_t kMostValues = 256;
constexpr std::size_t kLongestTame = 16;

std::vector<const Op*> views_behind(const RunIndex& run, const Value& last) {
  const Trace& trace = run.trace();
  std::vector<const Op*> views;
  for (const Value* value = &last; value != nullptr;) {
    const Op* const op = trace.find_op(value->op);
    if (op == nullptr || op->inputs.empty() || op->inputs.front().value >= value->id) break;
    if (trace.kind(*op) == OpKind::kView) {
      views.push_back(op);
    } else if (!run.meaning(*op).keeps_values()) {
      break;
    }
    value = trace.find_value(op->inputs.front().value);
  }
  return views;
}

}  // namespace

Detour detour_to(const RunIndex& run, const Value& value) {
  const Trace& trace = run.trace();
  Detour detour{.views = views_behind(run, value)};
  std::vector<const Value*> queue{&value};
  std::unordered_set<const Value*> seen{&value};
  std::vector<const Value*> parents;
  for (std::size_t next = 0; next < queue.size() && next < kMostValues; ++next) {
    const Value& current = *queue[next];
    detour.rounding = std::max(detour.rounding, rounding_of(trace.layout(current).dtype));
    const Work* const work = run.producer(current);
    parents.clear();
    if (work != nullptr && (work->partner == kNoWork || work->in_optimizer)) {
      const OpMeaning& meaning = run.meaning(*work->op);
      if (!meaning.keeps_values() && std::ranges::count(detour.work, work) == 0) detour.work.push_back(work);
      detour.amplifies |= meaning.has(kAmplifies);
      detour.has_attention |= meaning.has(kHasSoftmax);
      run.inputs(*work, parents);
    } else if (work != nullptr || current.sources.empty()) {
      detour.starts.push_back(&current);
    } else {
      for (const ValueId id : current.sources) parents.push_back(trace.find_value(id));
    }
    for (const Value* parent : parents) {
      if (parent != nullptr && seen.insert(parent).second) queue.push_back(parent);
    }
  }
  detour.amplifies |= detour.work.size() > kLongestTame;
  return detour;
}

const Op* first_other_view(const Trace& reference_trace, const Detour& reference, const Trace& candidate_trace,
                           const Detour& candidate) {
  const auto is_same = [&](const Op* a, const Op* b) {
    return reference_trace.name(*a) == candidate_trace.name(*b) &&
           std::ranges::equal(a->scalars, b->scalars, {}, &Scalar::bits, &Scalar::bits);
  };
  const auto found = std::mismatch(reference.views.rbegin(), reference.views.rend(), candidate.views.rbegin(),
                                   candidate.views.rend(), is_same);
  return found.second == candidate.views.rend() ? nullptr : *found.second;
}

}  // namespace opscope
