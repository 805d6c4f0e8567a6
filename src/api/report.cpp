#include "api/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/compare.h"
#include "api/diagnose.h"
#include "api/report_process.h"
#include "api/runs.h"
#include "api/version.h"
#include "base/error.h"
#include "report/comparison_report.h"
#include "report/diagnosis_report.h"
#include "report/html/run_page.h"
#include "report/memory_report.h"
#include "report/text.h"
#include "report/vitals_report.h"

namespace opscope {
namespace {

// With two runs, the candidate's own diagnosis is told only if it finds something.
std::vector<html::Judgement> judge(const ReportRequest& request, HtmlReport& report) {
  std::vector<html::Judgement> judgements;
  if (request.reference) {
    const Comparison& comparison = report.comparison.emplace(
        compare({.reference = *request.reference, .candidate = request.run, .options = request.options}));
    judgements.push_back({"compare", comparison_text(comparison), comparison_json(comparison)});
  }
  try {
    const Diagnosis diagnosis = diagnose(request.run);
    if (judgements.empty() || diagnosis.has_findings()) {
      // That two runs agree is not the first word on a crash.
      const bool comes_first = diagnosis.crash && report.comparison && report.comparison->findings.empty();
      judgements.insert(comes_first ? judgements.begin() : judgements.end(),
                        {"diagnose", diagnosis_text(diagnosis, Detail::kEverything), diagnosis_json(diagnosis)});
    }
  } catch (const Error&) {
    if (judgements.empty()) throw;
  }
  return judgements;
}

// The rank that was asked for, those with findings, and then the lowest.
std::vector<const RunPart*> choose_parts(const ReportRequest& request, const std::vector<RunPart>& parts,
                                         const std::vector<html::Blame>& blames) {
  if (request.rank && std::ranges::count(parts, *request.rank, &RunPart::rank) == 0) {
    throw Error(fmt::format("{} has no rank {}", request.run.string(), *request.rank));
  }
  std::vector<const RunPart*> chosen;
  chosen.reserve(parts.size());
  for (const RunPart& part : parts) chosen.push_back(&part);
  std::ranges::stable_sort(chosen, {}, [&](const RunPart* part) {
    return std::pair(part->rank != request.rank, std::ranges::find(blames, part->rank, &html::Blame::rank));
  });
  chosen.resize(std::min(chosen.size(), html::kMostProcesses));
  return chosen;
}

// Runs that divide the work among different numbers of processes have no tensors to hold side by side.
const RunPart* counterpart_of(const RunPart& part, const std::vector<RunPart>& run,
                              const std::vector<RunPart>& reference) {
  if (reference.size() != run.size()) return nullptr;
  const RunPart& other = reference[static_cast<std::size_t>(&part - run.data())];
  return other.rank == part.rank || run.size() == 1 ? &other : nullptr;
}

html::Judgement memory_judgement(const MemoryUse& use) {
  const auto ran_out = [](const DeviceMemory& device) { return device.out_of_memory.has_value(); };
  return {"memory", memory_text(use), memory_json(use),
          std::ranges::any_of(use.devices, ran_out) ? "The run ran out of memory" : "Memory grows from step to step"};
}

// An all-clear on the numbers must not be the first word on a job that was stopped. A crash is a finding.
std::optional<html::Judgement> stop_judgement(const ProcessVitals& process, std::string_view subject) {
  const std::string_view state = process.value("Run.state");
  if (state != "exception" && state != "signal") return std::nullopt;
  return html::Judgement{"vitals", printable(fmt::format("{} {}", subject, ending_text(process))) + "\n",
                         R"({"findings": [], "partial": true})"};
}

}  // namespace

HtmlReport make_report(const ReportRequest& request) {
  HtmlReport report;
  std::vector<html::Judgement> judgements = judge(request, report);
  report.text = judgements.front().text;
  std::vector<html::Blame> blames;
  for (const html::Judgement& each : judgements) std::ranges::move(blames_of(each), std::back_inserter(blames));

  const std::vector<RunPart> run = open_run(request.run);
  const std::vector<RunPart> reference = request.reference ? open_run(*request.reference) : std::vector<RunPart>{};
  const std::vector<const RunPart*> parts = choose_parts(request, run, blames);
  html::RunHeading heading{request.run.string(), request.reference.value_or("").string(), version()};
  if (parts.size() < run.size()) {
    heading.notes.push_back(
        fmt::format("The verdict is on all {} processes, and the sections below it show {}. `opscope report --rank N` "
                    "adds another.",
                    with_commas(run.size()), parts.size()));
  }

  html::RunPage page;
  MemoryUse troubled_memory;
  std::optional<html::Judgement> stop;
  bool has_step = false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const RunPart* const counterpart = counterpart_of(*parts[i], run, reference);
    const html::Room room = html::room_for(i, parts.size());
    try {
      html::ProcessView view = view_process({parts[i], counterpart, blames}, request, room);
      has_step |= std::ranges::binary_search(view.trace->ops, view.step, {}, &Op::step);
      page.add(view, room);
      for (const std::string& warning : view.damage) heading.notes.push_back(warning + ".");
      if (!stop) {
        const std::string subject = run.size() > 1      ? "The process of " + view.name
                                    : request.reference ? "The candidate"
                                                        : "The program";
        stop = stop_judgement(view.vitals, subject);
      }
      if (view.memory.has_findings())
        std::ranges::move(view.memory.devices, std::back_inserter(troubled_memory.devices));
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      heading.notes.push_back(fmt::format("{} is left out: {}.", parts[i]->name, error.what()));
    }
  }
  if (request.step && !has_step)
    throw Error(fmt::format("{} holds no op of step {}", request.run.string(), *request.step));
  // What was found comes before an all-clear.
  if (stop && blames.empty()) judgements.insert(judgements.begin(), *stop);
  // Running out of memory explains a crash.
  const bool has_no_cause = std::ranges::all_of(blames, [](const html::Blame& blame) { return blame.kind == "crash"; });
  if (troubled_memory.has_findings())
    judgements.insert(has_no_cause ? judgements.begin() : judgements.end(), memory_judgement(troubled_memory));
  report.html = page.finish(heading, judgements);
  return report;
}

}  // namespace opscope
