#include "trace/survey.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <ranges>
#include <string>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "base/sizes.h"
#include "trace/missing_ops.h"
#include "trace/summary_file.h"
#include "trace/trace_reader.h"

namespace opscope {
namespace {

constexpr std::uint64_t kStretchesInLimit = 128;

template <class Item>
void append_all(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

void extend_stretch(Stretch& stretch, const Stretch& rest) {
  append_all(stretch.spans, rest.spans);
  stretch.steps.end = rest.steps.end;
  for (const auto ids : {&Stretch::ops, &Stretch::values}) {
    if ((rest.*ids).first == 0) continue;
    (stretch.*ids).add((rest.*ids).first);
    (stretch.*ids).add((rest.*ids).last);
  }
  stretch.signs |= rest.signs;
  stretch.newest_stack = std::max(stretch.newest_stack, rest.newest_stack);
  stretch.op_count += rest.op_count;
  stretch.ops_in_scope += rest.ops_in_scope;
  append_all(stretch.ended_steps, rest.ended_steps);
  append_all(stretch.steps_with_loss, rest.steps_with_loss);
  stretch.settings.insert(rest.settings.begin(), rest.settings.end());
}

LooseRecords latest_collectives_in(const std::vector<FileSurvey>& files) {
  LooseRecords records;
  std::map<TextId, std::size_t> counts;
  for (const FileSurvey& file : files | std::views::reverse) {
    for (const auto& [group, calls] : file.collectives) {
      for (auto call = calls.rbegin(); call != calls.rend() && counts[group]++ < kLatestCollectives; ++call)
        records.insert(*call);
    }
  }
  return records;
}

}  // namespace

std::uint64_t read_limit() {
  const char* const text = std::getenv("OPSCOPE_READ_LIMIT");
  try {
    return text == nullptr || *text == '\0' ? std::uint64_t{128} << 20 : parse_size(text);
  } catch (const Error& error) {
    throw Error(std::string("OPSCOPE_READ_LIMIT: ") + error.what());
  }
}

std::uint64_t shared_read_limit(std::span<const std::uint64_t> sizes) {
  constexpr std::uint64_t kMostShares = 16;
  const std::uint64_t limit = read_limit();
  if (std::reduce(sizes.begin(), sizes.end()) <= limit) return limit;
  const auto large = std::ranges::count_if(sizes, [&](std::uint64_t size) { return size > limit / kMostShares; });
  return limit / std::clamp<std::uint64_t>(static_cast<std::uint64_t>(large), 1, kMostShares);
}

std::uint64_t shared_read_limit(std::span<const RunPart> parts, StepRange steps) {
  std::vector<std::uint64_t> sizes;
  sizes.reserve(parts.size());
  for (const RunPart& part : parts) sizes.push_back(size_of_steps(part.folder, steps));
  return shared_read_limit(sizes);
}

std::uint64_t size_of_steps(const std::filesystem::path& process_folder, StepRange steps) {
  try {
    return process_folder.empty() ? 0 : size_on_disk(files_of_steps(list_step_files(process_folder), steps));
  } catch (const Error&) {
    return 0;  // whoever reads the trace is told why
  }
}

std::size_t processes_at_once(std::span<const RunPart> parts) {
  constexpr std::uint64_t kMemoryForEachByte = 4;
  if (parts.size() < 2 || parts.front().folder.empty()) return 1;
  const std::uint64_t each = std::max<std::uint64_t>(read_limit(), 1);
  return std::clamp<std::uint64_t>(usable_memory() / kMemoryForEachByte / each, 1, core_count());
}

void Survey::update(StepRange steps) {
  steps_ = steps;
  index_ = read_trace(folder_, {.steps = {0, 0}});
  const auto ended_step = steps.is_everything() && !index_.ending ? last_summarized_step(folder_.path) : std::nullopt;
  const std::vector<StepFile> all = list_step_files(folder_.path);
  std::vector<FileSurvey> known = std::exchange(files_, {});
  files_.reserve(all.size());
  for (const StepFile& file : files_of_steps(all, steps)) {
    const auto old = std::ranges::find(known, file.path, [](const FileSurvey& one) { return one.file.path; });
    files_.push_back(old != known.end() ? std::move(*old) : FileSurvey{file});
  }
  const std::uint64_t stretch_bytes = std::max<std::uint64_t>(limit_ / kStretchesInLimit, 1);
  for_each_in_parallel(files_.size(), [&](std::size_t i) { survey_file(files_[i], index_, steps, stretch_bytes); });
  join_files();
  const bool has_ended = index_.ending && index_.ending->outcome != Outcome::kRecorderFailed;
  const auto is_broken = [&](const FileSurvey& one) {
    return one.is_damaged || (!one.is_sealed && (has_ended || one.file.path != all.back().path));
  };
  is_sound_ = std::ranges::none_of(files_, is_broken) && (!steps.is_everything() || has_all_ops(ended_step));
}

void Survey::join_files() {
  stretches_.clear();
  for (const FileSurvey& one : files_) {
    for (const Stretch& stretch : one.stretches) {
      if (one.file.part != 0 && &stretch == one.stretches.data() && !stretches_.empty()) {
        extend_stretch(stretches_.back(), stretch);
      } else {
        stretches_.push_back(stretch);
      }
    }
  }
  StackId newest = 0;
  const Stretch none;
  const Stretch* before = &none;
  for (Stretch& stretch : stretches_) {
    if (stretch.newest_stack > newest) stretch.signs |= kHasNewLine;
    newest = std::max(newest, stretch.newest_stack);
    // An empty range stays in order with the others.
    for (const auto ids : {&Stretch::ops, &Stretch::values}) {
      if ((stretch.*ids).first == 0) stretch.*ids = {(before->*ids).last + 1, (before->*ids).last};
    }
    before = &stretch;
  }
  collectives_ = latest_collectives_in(files_);
}

bool Survey::has_all_ops(std::optional<std::uint64_t> ended_step) const {
  std::optional<std::uint64_t> last_end;
  for (const Stretch& stretch : stretches_) {
    if (!stretch.ended_steps.empty()) last_end = stretch.ended_steps.back();
  }
  const OpId last_op = stretches_.empty() ? 0 : stretches_.back().ops.last;
  return !lacks_last_ops(index_, last_op, last_end, ended_step) &&
         (op_count() == last_op || index_.properties.contains("dropped_steps"));
}

std::uint64_t Survey::op_count() const {
  std::uint64_t count = 0;
  for (const Stretch& stretch : stretches_) count += stretch.ops_in_scope;
  return count;
}

std::uint64_t Survey::ended_step_count() const {
  std::uint64_t count = 0;
  std::optional<std::uint64_t> last;
  for (const Stretch& stretch : stretches_) {
    for (const std::uint64_t step : stretch.ended_steps)
      count += std::exchange(last, step) != step && steps_.contains(step) ? 1 : 0;
  }
  return count;
}

std::pair<std::size_t, std::size_t> Survey::stretches_of(StepRange steps) const {
  const auto count_while = [&](auto test) {
    return static_cast<std::size_t>(std::ranges::partition_point(stretches_, test) - stretches_.begin());
  };
  const std::size_t first = count_while([&](const Stretch& one) { return one.steps.end <= steps.first; });
  return {first, std::max(first, count_while([&](const Stretch& one) { return one.steps.first < steps.end; }))};
}

std::optional<std::size_t> Survey::stretch_of(IdRange Stretch::* ids, std::uint64_t id) const {
  const auto found = std::ranges::partition_point(stretches_, [&](const Stretch& one) { return (one.*ids).last < id; });
  if (found == stretches_.end() || (*found.*ids).first > id) return std::nullopt;
  return static_cast<std::size_t>(found - stretches_.begin());
}

std::optional<std::size_t> Survey::first_with(Sign sign) const {
  for (std::size_t i = 0; i < stretches_.size(); ++i) {
    if (stretches_[i].has(sign)) return i;
  }
  return std::nullopt;
}

std::optional<std::size_t> Survey::last_with(Sign sign, std::uint16_t without) const {
  for (std::size_t i = stretches_.size(); i-- > 0;) {
    if ((stretches_[i].signs & (sign | without)) == sign) return i;
  }
  return std::nullopt;
}

std::optional<Survey> survey_if_large(const RunPart& part, StepRange steps, std::uint64_t limit) {
  if (size_of_steps(part.folder, steps) <= limit) return std::nullopt;
  note_progress("surveying " + part.name);
  Survey survey({.rank = part.rank, .path = part.folder}, limit);
  survey.update(steps);
  if (!survey.is_sound() || survey.op_count() == 0 || survey.index().is_dry_run()) return std::nullopt;
  return survey;
}

}  // namespace opscope
