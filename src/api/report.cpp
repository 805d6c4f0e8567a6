#include "api/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/compare.h"
#include "api/diagnose.h"
#include "api/report_process.h"
#include "api/version.h"
#include "api/vitals.h"
#include "base/error.h"
#include "report/comparison_report.h"
#include "report/diagnosis_report.h"
#include "report/html/run_page.h"
#include "report/memory_report.h"
#include "report/text.h"

namespace opscope {
namespace {

// A run whose processes are read one at a time.
struct OpenRun {
  std::vector<RunPart> parts;
  std::vector<ProcessVitals> vitals;

  explicit OpenRun(const std::filesystem::path& path) : parts(open_run(path)) {
    try {
      vitals = recorded_vitals(path);
    } catch (const Error&) {
      vitals.clear();  // a dump has none, and the page says so
    }
  }

  Vitals vitals_of(const RunPart& part) const {
    const auto found = std::ranges::find(vitals, part.name, &ProcessVitals::name);
    return found == vitals.end() ? Vitals{} : found->vitals;
  }
};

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
      judgements.push_back({"diagnose", diagnosis_text(diagnosis, Detail::kEverything), diagnosis_json(diagnosis)});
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
const RunPart* counterpart_of(const RunPart& part, const OpenRun& run, const OpenRun& reference) {
  if (reference.parts.size() != run.parts.size()) return nullptr;
  const RunPart& other = reference.parts[static_cast<std::size_t>(&part - run.parts.data())];
  return other.rank == part.rank || run.parts.size() == 1 ? &other : nullptr;
}

html::Judgement memory_judgement(const MemoryUse& use) {
  const auto ran_out = [](const DeviceMemory& device) { return device.out_of_memory.has_value(); };
  return {"memory", memory_text(use), memory_json(use),
          std::ranges::any_of(use.devices, ran_out) ? "The run ran out of memory" : "Memory grows from step to step"};
}

}  // namespace

HtmlReport make_report(const ReportRequest& request) {
  HtmlReport report;
  std::vector<html::Judgement> judgements = judge(request, report);
  report.text = judgements.front().text;
  std::vector<html::Blame> blames;
  for (const html::Judgement& each : judgements) std::ranges::move(blames_of(each), std::back_inserter(blames));

  const OpenRun run(request.run);
  const auto reference = request.reference ? std::optional(OpenRun(*request.reference)) : std::nullopt;
  const std::vector<const RunPart*> parts = choose_parts(request, run.parts, blames);
  html::RunHeading heading{request.run.string(), request.reference.value_or("").string(), version()};
  if (parts.size() < run.parts.size()) {
    heading.notes.push_back(
        fmt::format("The verdict is on all {} processes, and the sections below it show {}. `opscope report --rank N` "
                    "adds another.",
                    with_commas(run.parts.size()), parts.size()));
  }

  html::RunPage page;
  MemoryUse troubled_memory;
  bool has_step = false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const RunPart* const counterpart = reference ? counterpart_of(*parts[i], run, *reference) : nullptr;
    const html::Room room = html::room_for(i, parts.size());
    try {
      html::ProcessView view = view_process({parts[i], counterpart, blames}, request, room);
      view.vitals = run.vitals_of(*parts[i]);
      if (reference && counterpart != nullptr) view.reference_vitals = reference->vitals_of(*counterpart);
      has_step |= std::ranges::binary_search(view.trace->ops, view.step, {}, &Op::step);
      page.add(view, room);
      if (view.memory.has_findings())
        std::ranges::move(view.memory.devices, std::back_inserter(troubled_memory.devices));
    } catch (const Error& error) {
      // One rank's loss must not hide what the others say.
      heading.notes.push_back(fmt::format("{} is left out: {}.", parts[i]->name, error.what()));
    }
  }
  if (request.step && !has_step)
    throw Error(fmt::format("{} holds no op of step {}", request.run.string(), *request.step));
  if (troubled_memory.has_findings()) {
    // What was found comes before an all-clear.
    judgements.insert(blames.empty() ? judgements.begin() : judgements.end(), memory_judgement(troubled_memory));
  }
  report.html = page.finish(heading, judgements);
  return report;
}

}  // namespace opscope
