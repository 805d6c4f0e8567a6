#include "api/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "analysis/diagnose/overview.h"
#include "analysis/nonfinite/damage_sweep.h"
#include "api/diagnose.h"
#include "api/graphviz.h"
#include "api/output_file.h"
#include "api/runs.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "report/graph/graph_report.h"
#include "report/text.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kExtensions[] = {".dot", ".svg", ".png", ".pdf", ".json", ".log"};

// The user did not ask for this file, so it replaces only one of opscope's own.
fs::path dot_file_beside(const fs::path& picture) {
  fs::path file = fs::path(picture).replace_extension(".dot");
  return !fs::exists(file) || try_read_file(file, kDotHeader.size()) == kDotHeader
             ? file
             : fs::path(picture.string() + ".dot");
}

void write_picture(const Graph& graph, const fs::path& file) {
  constexpr std::size_t kMostNodesLaidOutQuickly = 2000;
  if (graph.nodes.size() > kMostNodesLaidOutQuickly) {
    warn(fmt::format("Graphviz may take minutes over {}; --module, --around and --depth draw fewer",
                     counted(graph.nodes.size(), "node")));
  }
  const std::string dot = graph_dot(graph);
  const std::string format = file.extension().string().substr(1);
  std::string picture;
  try {
    picture = run_graphviz(dot, format);
  } catch (const Error& error) {
    const fs::path source = dot_file_beside(file);
    write_atomically(source, dot);
    throw Error(fmt::format("{}. Wrote {} instead; draw it with: dot -T{} -o {} {}", error.what(), source.string(),
                            format, shell_quoted(file.string()), shell_quoted(source.string())));
  }
  write_atomically(file, picture);
}

std::optional<std::uint64_t> rank_of_first_finding(const fs::path& recording, StepRange steps) {
  const Diagnosis diagnosis = diagnose(recording, steps);
  // A crash, unlike other findings, says nothing of the rank's ops.
  const auto first = std::ranges::find_if(diagnosis.findings,
                                          [](const Finding& finding) { return finding.kind() != FindingKind::kCrash; });
  return first == diagnosis.findings.end() ? std::nullopt : std::optional(first->op.rank);
}

// Of a large recording, the steps from which the graph's own may be chosen.
Trace read_for_graph(const RunPart& part, const GraphRequest& request, StepRange steps) {
  const auto survey = request.step ? std::nullopt : survey_if_large(part);
  if (!survey) return part.read({steps});
  std::vector<std::uint64_t> wanted;
  if (const auto stretch = survey->stretch_of(&Stretch::ops, parse_number<OpId>(request.around).value_or(0)))
    wanted.push_back(survey->stretches()[*stretch].steps.end - 1);
  return read_overview(*survey, sweep_for_damage(*survey, {}).findings(), wanted);
}

// Without Graphviz, the counts of nodes and rows have to do.
bool fits_two_screens(const Graph& graph) {
  constexpr double kPointsPerInch = 72;
  constexpr double kWidth = 1920;
  constexpr double kHeight = 2 * 1080 - 60;  // the notes are still to come
  try {
    std::istringstream layout(run_graphviz(graph_dot(graph), "plain"));
    std::string word;
    double scale = 0;
    double width = 0;
    double height = 0;
    layout >> word >> scale >> width >> height;
    return width * kPointsPerInch <= kWidth && height * kPointsPerInch <= kHeight;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

Graph read_graph(const fs::path& recording, const GraphRequest& request, std::optional<std::uint64_t> rank) {
  refuse_watched(recording);
  auto parts = open_run(recording);
  // The step before may hold the birth of a NaN, or the forward pass of a node.
  const StepRange steps = request.step ? StepRange{*request.step - std::min<std::uint64_t>(*request.step, 1),
                                                   std::max(*request.step, *request.step + 1)}
                                       : StepRange{};
  if (!rank && parts.front().rank != parts.back().rank) rank = rank_of_first_finding(recording, steps);
  const std::uint64_t wanted = rank.value_or(parts.front().rank);
  std::erase_if(parts, [&](const RunPart& part) { return part.rank != wanted; });
  if (parts.empty()) throw Error(fmt::format("{} has no rank {}", recording.string(), wanted));

  const Trace trace = read_for_graph(parts.front(), request, steps);
  if (trace.is_dump()) {
    throw Error(fmt::format("{} is a {} dump, which does not say which op fed which; a graph needs a recording",
                            recording.string(), trace.dump_format()));
  }
  for (const std::string& warning : trace.warnings) warn(warning);
  if (parts.size() > 1) {
    warn(fmt::format("rank {} has {} and this is the first; for another, give its folder, such as rank-{}.1", wanted,
                     counted(parts.size(), "process"), wanted));
  }
  GraphRequest measured = request;
  measured.fits = fits_two_screens;
  return build_graph(trace, measured);
}

void check_graph_file(const fs::path& file) {
  if (std::ranges::count(kExtensions, file.extension().string()) == 0) {
    throw Error(fmt::format("cannot tell what to write to '{}'; its name must end in one of {}", file.string(),
                            fmt::join(kExtensions, ", ")));
  }
  check_output_file(file);
}

void write_graph(const Graph& graph, const fs::path& file) {
  check_graph_file(file);
  if (file.extension() == ".dot") {
    write_atomically(file, graph_dot(graph));
  } else if (file.extension() == ".json") {
    write_atomically(file, graph_json(graph));
  } else if (file.extension() == ".log") {
    write_atomically(file, graph_stacks(graph));
  } else {
    write_picture(graph, file);
  }
}

std::string graph_svg(const Graph& graph) { return run_graphviz(graph_dot(graph), "svg"); }

GraphDetail parse_graph_detail(std::string_view word) {
  constexpr std::string_view kNames[] = {"ops", "lines", "modules"};
  const auto* const found = std::ranges::find(kNames, word);
  if (found == std::end(kNames)) throw Error(fmt::format("there is no detail '{}'; {}", word, suggest(word, kNames)));
  return static_cast<GraphDetail>(found - std::begin(kNames));
}

}  // namespace opscope
