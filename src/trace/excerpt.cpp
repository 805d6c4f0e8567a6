#include "trace/excerpt.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/progress.h"
#include "trace/trace_reader.h"

namespace opscope {

void Excerpt::add(std::optional<std::size_t> stretch) {
  if (stretch) add(*stretch, *stretch + 1);
}

void Excerpt::add(std::size_t first, std::size_t end) {
  for (std::size_t i = first; i < std::min(end, survey_->stretches().size()); ++i) chosen_.insert(i);
}

void Excerpt::add_steps(StepRange steps) {
  const auto [first, end] = survey_->stretches_of(steps);
  add(first, end);
}

void Excerpt::add_from(std::size_t first, std::uint64_t steps, std::uint64_t bytes) {
  add_run(first, false, steps, bytes);
}

void Excerpt::add_before(std::size_t end, std::uint64_t steps, std::uint64_t bytes) {
  if (end != 0) add_run(end - 1, true, steps, bytes);
}

void Excerpt::add_run(std::size_t start, bool goes_back, std::uint64_t steps, std::uint64_t bytes) {
  const std::vector<Stretch>& all = survey_->stretches();
  for (std::size_t i = start; i < all.size() && (steps != 0 || bytes != 0); goes_back ? --i : ++i) {
    chosen_.insert(i);
    steps -= std::min<std::uint64_t>(steps, std::max<std::size_t>(all[i].ended_steps.size(), 1));
    bytes -= std::min(bytes, all[i].bytes());
  }
}

std::uint64_t Excerpt::bytes() const {
  std::uint64_t sum = 0;
  for (const std::size_t i : chosen_) sum += survey_->stretches()[i].bytes();
  return sum;
}

Trace Excerpt::read(ReadScope scope) const {
  return read(scope, [](const Trace&) { return LooseRecords(); });
}

Trace Excerpt::read(Origins& origins, std::size_t last, ReadScope scope) const {
  return read(scope, [&](const Trace& trace) { return origins.fetch(trace, survey_->stretches()[last]); });
}

Trace Excerpt::read(ReadScope scope, const std::function<LooseRecords(const Trace&)>& fetch) const {
  std::vector<FileSpan> spans;
  std::vector<StepRange> steps;
  LooseRecords shared = survey_->latest_collectives();
  for (const std::size_t i : chosen_) {
    const Stretch& stretch = survey_->stretches()[i];
    if (i == 0 || !has(i - 1)) steps.push_back(stretch.steps);
    steps.back().end = stretch.steps.end;
    shared.insert(stretch.settings.begin(), stretch.settings.end());
    for (const FileSpan& span : stretch.spans) {
      if (spans.empty() || spans.back().end != span.begin || spans.back().path != span.path) spans.push_back(span);
      spans.back().end = span.end;
      spans.back().digests_end = std::max(spans.back().digests_end, span.digests_end);
    }
  }
  if (!steps.empty()) note_progress(fmt::format("reading some steps of rank {}", survey_->folder().rank));
  const auto with_shared = [&](const Trace& trace) {
    shared.merge(fetch(trace));
    return std::move(shared);
  };
  return read_spans(survey_->folder(), scope, {spans, steps, survey_->index().ending.has_value(), with_shared});
}

}  // namespace opscope
