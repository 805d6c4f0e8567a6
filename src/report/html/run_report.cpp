#include "report/html/run_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "report/findings/wording.h"
#include "report/results/comparison_report.h"
#include "report/results/diagnosis_report.h"
#include "report/results/memory_report.h"
#include "report/text.h"
#include "report/vitals_report.h"
#include "report/warning_text.h"
#include "trace/survey.h"

namespace opscope::html {
namespace {

CommandResult result_of(const Comparison& comparison) {
  return {"compare",
          comparison_headline(comparison),
          comparison_text(comparison),
          comparison.findings,
          warning_texts(comparison.warnings),
          comparison.verdict == Verdict::kInconclusive || comparison.is_partial()};
}

CommandResult result_of(const Diagnosis& diagnosis) {
  return {"diagnose",          diagnosis_headline(diagnosis), diagnosis_text(diagnosis, Detail::kEverything),
          diagnosis.findings,  warning_texts(diagnosis),      !diagnosis.has_verdict() || diagnosis.is_narrowed(),
          diagnosis.suspicions};
}

CommandResult result_of(const MemoryUse& use) {
  CommandResult result{.command = "memory", .text = memory_text(use)};
  for (const DeviceMemory& device : use.devices)
    std::ranges::copy(device.findings, std::back_inserter(result.findings));
  result.headline = headline(std::ranges::max(result.findings, {}, &Finding::kind), false);
  return result;
}

// An all-clear on the numbers must not be the first word on a job that was stopped. A crash is a finding.
std::optional<CommandResult> result_if_stopped(const ProcessEnd& end, std::string_view subject) {
  if (end.state != RunState::kException && end.state != RunState::kSignal) return std::nullopt;
  const std::string line = printable(fmt::format("{} {}", subject, ending_text(end)));
  return CommandResult{.command = "vitals", .headline = line, .text = line + "\n", .is_unsure = true};
}

// With two runs, the candidate's own diagnosis is told only if it finds something.
std::vector<CommandResult> first_results(const Comparison* comparison, const Diagnosis* diagnosis) {
  std::vector<CommandResult> results;
  if (comparison != nullptr) results.push_back(result_of(*comparison));
  if (diagnosis != nullptr && (results.empty() || diagnosis->has_findings())) {
    // That two runs agree is not the first word on a crash.
    const bool comes_first = diagnosis->crash && comparison != nullptr && comparison->findings.empty();
    results.insert(comes_first ? results.begin() : results.end(), result_of(*diagnosis));
  }
  return results;
}

bool is_crash(const Finding& finding) {
  return finding.kind() == FindingKind::kCrash ||
         (finding.kind() == FindingKind::kDivergence && finding.as<Divergence>().cause == DivergenceCause::kLoneCrash);
}

// The rank that was asked for, those with findings, and then the lowest.
std::vector<const RunPart*> choose_parts(const RunReportSources& sources, std::span<const Finding> findings) {
  if (sources.rank && std::ranges::count(sources.run, *sources.rank, &RunPart::rank) == 0) {
    throw Error(fmt::format("{} has no rank {}", sources.heading.run, *sources.rank));
  }
  std::vector<const RunPart*> chosen;
  chosen.reserve(sources.run.size());
  for (const RunPart& part : sources.run) chosen.push_back(&part);
  std::ranges::stable_sort(chosen, {}, [&](const RunPart* part) {
    const auto is_here = [&](const Finding& finding) { return finding.op.rank == part->rank; };
    return std::pair(part->rank != sources.rank, std::ranges::find_if(findings, is_here));
  });
  chosen.resize(std::min(chosen.size(), kMostProcesses));
  return chosen;
}

// Runs that divide the work among different numbers of processes have no tensors to hold side by side.
void add_counterpart(ViewRequest& request, const RunReportSources& sources) {
  if (sources.reference.size() != sources.run.size()) return;
  const RunPart& other = sources.reference[static_cast<std::size_t>(request.part - sources.run.data())];
  if (other.rank != request.part->rank && sources.run.size() != 1) return;
  request.counterpart = &other;
  const auto rows = std::ranges::find(sources.comparison->ranks, request.part->name, &RankRows::name);
  if (rows != sources.comparison->ranks.end()) request.errors = rows->errors;
}

struct Look {
  std::size_t index = 0;
  std::optional<ProcessView> view;
  std::string error;  // if there is none
};

std::string process_name(const RunReportSources& sources, const ProcessView& view) {
  if (sources.run.size() > 1) return "The process of " + view.name;
  return sources.comparison != nullptr ? "The candidate" : "The program";
}

}  // namespace

RunReport run_report(RunReportSources sources) {
  std::vector<CommandResult> results = first_results(sources.comparison, sources.diagnosis);
  RunReport report{.text = results.front().text};
  std::vector<Finding> findings;
  for (const CommandResult& result : results) std::ranges::copy(result.findings, std::back_inserter(findings));

  std::vector<Finding> blamed = findings;
  std::ranges::copy(results.front().suspicions, std::back_inserter(blamed));

  const std::vector<const RunPart*> parts = choose_parts(sources, blamed);
  std::vector<std::string>& notes = sources.heading.notes;
  if (parts.size() < sources.run.size()) {
    notes.push_back(
        fmt::format("The verdict is on all {} processes, and the sections below it show {}. `opscope report --rank N` "
                    "adds another.",
                    with_commas(sources.run.size()), parts.size()));
  }

  RunPage page;
  MemoryUse troubled_memory;
  std::optional<CommandResult> stop;
  bool has_step = false;
  const std::uint64_t limit = shared_read_limit(sources.run);
  const auto look_at = [&](std::size_t i) {
    ViewRequest request{.part = parts[i],
                        .findings = blamed,
                        .step = sources.step,
                        .most_nodes = budget_for(i, parts.size()).graph_nodes,
                        .read_limit = limit};
    add_counterpart(request, sources);
    try {
      return Look{i, view_process(request)};
    } catch (const Error& error) {
      return Look{i, std::nullopt, error.what()};
    }
  };
  map_in_order<Look>(parts.size(), processes_at_once(sources.run), look_at, [&](Look look) {
    // One rank's loss must not hide what the others say.
    if (!look.view) return notes.push_back(fmt::format("{} is left out: {}.", parts[look.index]->name, look.error));
    ProcessView& view = *look.view;
    has_step |= std::ranges::binary_search(view.trace->ops, view.step, {}, &Op::step);
    page.add(view, budget_for(look.index, parts.size()));
    for (const std::string& warning : view.damage) notes.push_back(warning + ".");
    if (!stop) stop = result_if_stopped(view.vitals.end(), process_name(sources, view));
    if (view.memory.has_findings()) std::ranges::move(view.memory.devices, std::back_inserter(troubled_memory.devices));
  });
  if (sources.step && !has_step)
    throw Error(fmt::format("{} holds no op of step {}", sources.heading.run, *sources.step));
  // What was found comes before an all-clear.
  if (stop && findings.empty()) results.insert(results.begin(), *stop);
  // Running out of memory explains a crash.
  if (troubled_memory.has_findings())
    results.insert(std::ranges::all_of(findings, is_crash) ? results.begin() : results.end(),
                   result_of(troubled_memory));
  report.html = page.finish(sources.heading, results, sources.comparison);
  return report;
}

}  // namespace opscope::html
