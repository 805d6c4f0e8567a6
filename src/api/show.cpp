#include "api/show.h"

#include <fmt/core.h>

#include <limits>

#include "api/runs.h"
#include "base/error.h"
#include "base/log.h"
#include "report/facts_json.h"
#include "report/step_summaries.h"
#include "trace/folder.h"
#include "trace/record_file.h"

namespace opscope {
namespace {

std::vector<RunPart> chosen_parts(const std::filesystem::path& recording, const ShowOptions& options) {
  if (const std::string note = note_on_watching(recording); !note.empty()) warn(note);
  auto parts = open_run(recording);
  if (!options.rank) return parts;
  std::erase_if(parts, [&](const RunPart& part) { return part.rank != *options.rank; });
  if (parts.empty()) throw Error(fmt::format("{} has no rank {}", recording.string(), *options.rank));
  return parts;
}

// Calls visit(trace, op) until that returns false.
void visit_ops(const std::vector<RunPart>& parts, const ShowOptions& options, const auto& visit) {
  std::uint64_t room = options.limit.value_or(std::numeric_limits<std::uint64_t>::max());
  for (const RunPart& part : parts) {
    if (room == 0) return;
    const Trace trace = part.read({options.query.selection.steps});
    for (const std::string& warning : trace.warnings) warn(warning);
    for (const Op* op : find_ops(trace, options.query)) {
      if (!visit(trace, *op) || --room == 0) return;
    }
  }
}

}  // namespace

void show(const std::filesystem::path& recording, const ShowOptions& options, std::ostream& out) {
  const auto parts = chosen_parts(recording, options);
  OpListing listing(out, options.format);
  visit_ops(parts, options, [&](const Trace& trace, const Op& op) {
    listing.add(summarize(trace, op));
    return out.good();
  });
  listing.finish();
}

std::string show_summaries(const std::filesystem::path& recording, const ShowOptions& options) {
  std::vector<RankSummaries> ranks;
  for (const ProcessFolder& folder : list_process_folders(recording)) {
    if (folder.rank != options.rank.value_or(folder.rank)) continue;
    auto [steps, damage] = read_summaries(folder.path);
    if (!damage.empty()) warn(damage);
    std::erase_if(steps,
                  [&](const StepSummary& summary) { return !options.query.selection.steps.contains(summary.step); });
    if (options.limit < steps.size() && options.limit) steps.resize(*options.limit);
    if (!steps.empty()) ranks.push_back({folder.rank, std::move(steps)});
  }
  if (ranks.empty()) throw Error(recording.string() + " holds no summary of such a step; a step gets one when it ends");
  if (!opening_property(list_process_folders(recording).front().path, "replay").empty())
    warn("this is a replay, so these figures are not the job's; its watched recording has those");
  return list_summaries(ranks, options.format);
}

void show_facts(const std::filesystem::path& recording, const ShowOptions& options, std::ostream& out) {
  std::string processes;
  for (const RunPart& part : chosen_parts(recording, options)) {
    const Trace trace = part.read({options.query.selection.steps});
    for (const std::string& warning : trace.warnings) warn(warning);
    processes += (processes.empty() ? "\n" : ",\n") + facts_json(trace, options.query.selection.steps);
  }
  out << "{\"processes\": [" << processes << "\n]}\n";
}

OperatorStats count_ops(const std::filesystem::path& recording, const ShowOptions& options) {
  OperatorStats stats;
  visit_ops(chosen_parts(recording, options), options, [&](const Trace& trace, const Op& op) {
    stats.add(trace, op);
    return true;
  });
  return stats;
}

}  // namespace opscope
