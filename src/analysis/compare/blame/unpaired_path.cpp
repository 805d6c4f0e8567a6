#include "analysis/compare/blame/unpaired_path.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/compare/measure/difference.h"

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

UnpairedPath unpaired_path_to(const RunIndex& run, const Value& value) {
  const Trace& trace = run.trace();
  UnpairedPath path{.views = views_behind(run, value)};
  std::vector<const Value*> queue{&value};
  std::unordered_set<const Value*> seen{&value};
  std::vector<const Value*> parents;
  for (std::size_t next = 0; next < queue.size() && next < kMostValues; ++next) {
    const Value& current = *queue[next];
    path.rounding = std::max(path.rounding, rounding_of(trace.layout(current).dtype));
    const OpInstance* const instance = run.producer(current);
    parents.clear();
    if (instance != nullptr && (instance->partner == kNoInstance || instance->in_optimizer)) {
      const OpMeaning& meaning = run.meaning(*instance->op);
      if (!meaning.keeps_values() && std::ranges::count(path.instances, instance) == 0)
        path.instances.push_back(instance);
      path.amplifies |= meaning.has(kAmplifies);
      path.has_attention |= meaning.has(kHasSoftmax);
      run.inputs(*instance, parents);
    } else if (instance != nullptr || current.sources.empty()) {
      path.starts.push_back(&current);
    } else {
      for (const ValueId id : current.sources) parents.push_back(trace.find_value(id));
    }
    for (const Value* parent : parents) {
      if (parent != nullptr && seen.insert(parent).second) queue.push_back(parent);
    }
  }
  path.amplifies |= path.instances.size() > kLongestTame;
  return path;
}

const Op* first_other_view(const Trace& reference_trace, const UnpairedPath& reference, const Trace& candidate_trace,
                           const UnpairedPath& candidate) {
  const auto is_same = [&](const Op* a, const Op* b) {
    return reference_trace.name(*a) == candidate_trace.name(*b) &&
           std::ranges::equal(a->scalars, b->scalars, {}, &Scalar::bits, &Scalar::bits);
  };
  const auto found = std::mismatch(reference.views.rbegin(), reference.views.rend(), candidate.views.rbegin(),
                                   candidate.views.rend(), is_same);
  return found.second == candidate.views.rend() ? nullptr : *found.second;
}

}  // namespace opscope
