#include "report/html/verdict_data.h"

#include <algorithm>
#include <ranges>

#include "report/findings/broken_law.h"
#include "report/findings/wording.h"
#include "report/html/packing.h"
#include "report/op_text.h"
#include "report/text.h"
#include "trace/trace.h"

namespace opscope::html {
namespace {

constexpr std::size_t kMostFindings = 10;
constexpr std::size_t kMostVerdictFrames = 60;
constexpr std::size_t kMostWarnings = 10;
constexpr std::size_t kLongestSentence = 2000;
constexpr std::size_t kLongestReport = 40'000;
constexpr std::uint32_t kLinesAround = 3;

std::string sentence(std::string_view text) { return shortened(printable(text), kLongestSentence); }

// The stack, and the source around the line that is to blame.
Json place_data(const OpPlace& place, const RecordedLines& lines) {
  Json data{{"stack", Json::array()}, {"excerpt", Json::array()}};
  for (const SourceFrame& frame : std::span(place.stack).first(std::min(place.stack.size(), kMostVerdictFrames))) {
    data["stack"].push_back(frame_row(frame));
  }
  if (const SourceFrame* line = place.line()) {
    data["line"] = frame_row(*line);
    for (const SourceFrame& near : lines.around(*line)) {
      data["excerpt"].push_back({{"number", near.line}, {"frame", frame_row(near)}, {"is_blamed", near == *line}});
    }
  }
  return data;
}

void add_related(Json& data, const char* key, const OpPlace& place) {
  if (const SourceFrame* line = place.line()) data["related"][key] = frame_row(*line);
}

// What the page shows of each kind, beyond its place and its words.
template <class Evidence>
void add_facts(Json& /*data*/, const Evidence& /*evidence*/) {}

void add_facts(Json& data, const HarmfulNonFinite& harm) {
  if (harm.deliberate_inf) add_related(data, "deliberate_inf", *harm.deliberate_inf);
}

void add_facts(Json& data, const MissedCollective& missed) { add_related(data, "collective", missed.collective); }

void add_facts(Json& data, const BackwardError& error) {
  if (error.writer) add_related(data, "modified_by", *error.writer);
}

void add_facts(Json& data, const BrokenLaw& law) {
  if (!law.parameters.empty()) data["parameters"] = sentence(parameter_list(law.parameters));
  if (!law.related) return;
  add_related(data, "other", *law.related);
  data["related_label"] = related_label(law.breach);
}

void add_facts(Json& data, const Divergence& divergence) {
  data["error"] = json_number(divergence.error);
  data["expected"] = json_number(divergence.expected);
  for (const auto& [what, reference, candidate] : divergence.contrasts) {
    data["differences"].push_back(
        {{"what", sentence(what)}, {"reference", sentence(reference)}, {"candidate", sentence(candidate)}});
  }
  if (divergence.reference_op) add_related(data, "reference", *divergence.reference_op);
}

void add_facts(Json& data, const Leak& leak) { data["bytes_per_step"] = leak.bytes_per_step(); }

void add_facts(Json& data, const OutOfMemory& failure) {
  if (failure.requested_bytes) data["requested_bytes"] = *failure.requested_bytes;
}

Json finding_data(const Finding& finding, const RecordedLines& lines) {
  const OpPlace& op = finding.op;
  const Wording words = wording_of(finding);
  Json data = place_data(op, lines);
  data.update({{"kind", words.kind},
               {"phase", to_string(op.phase)},
               {"op", sentence(op.name)},
               {"node", sentence(op.node)},
               {"module", sentence(op.module)},
               {"explanation", sentence(words.explanation)},
               {"remedy", sentence(words.remedy)},
               {"step", op.step},
               {"rank", op.rank},
               {"op_id", op.id},
               {"differences", Json::array()}});
  if (const Samples* samples = samples_of(finding)) data["samples"] = sentence(samples_sentence(*samples));
  std::visit([&](const auto& evidence) { add_facts(data, evidence); }, finding.evidence);
  return data;
}

}  // namespace

void RecordedLines::add(const Trace& trace) {
  for (const Frame& frame : std::span(trace.frames).subspan(1)) {
    const std::string file(trace.text(frame.file));
    files_[file].try_emplace(frame.line, SourceFrame{file, frame.line, std::string(trace.text(frame.function)),
                                                     std::string(trace.text(frame.source)), frame.owner});
  }
}

std::vector<SourceFrame> RecordedLines::around(const SourceFrame& frame) const {
  std::vector<SourceFrame> near{frame};
  const auto file = files_.find(frame.file);
  if (file == files_.end()) return near;
  const auto own = file->second.find(frame.line);
  // The file was edited between two runs.
  if (own == file->second.end() || own->second.source != frame.source) return near;
  for (auto at = file->second.lower_bound(frame.line - std::min(frame.line, kLinesAround));
       at != file->second.end() && at->first <= frame.line + kLinesAround; ++at) {
    if (at != own && at->second.function == frame.function) near.push_back(at->second);
  }
  std::ranges::sort(near, {}, &SourceFrame::line);
  return near;
}

std::string bounded_text(const CommandResult& result) {
  if (result.text.size() <= kLongestReport) return result.text;
  return result.text.substr(0, result.text.rfind('\n', kLongestReport) + 1).substr(0, kLongestReport) +
         "... `opscope " + result.command + "` has the rest.\n";
}

std::string verdict_data(const CommandResult& result, const RecordedLines& lines) {
  Json data{{"command", result.command},
            {"status", !result.findings.empty()                         ? "found"
                       : result.is_unsure || !result.suspicions.empty() ? "unsure"
                                                                        : "clear"},
            {"headline", shortened(result.headline, kLongestSentence)},
            {"text", bounded_text(result)},
            {"finding_count", result.findings.size()},
            {"findings", Json::array()},
            {"suspicions", Json::array()},
            {"warnings", Json::array()}};
  for (const Finding& finding : result.findings | std::views::take(kMostFindings))
    data["findings"].push_back(finding_data(finding, lines));
  for (const Finding& suspicion : result.suspicions | std::views::take(kMostFindings)) {
    Json& own = data["suspicions"].emplace_back(finding_data(suspicion, lines));
    own["headline"] = shortened(headline(suspicion, false), kLongestSentence);
  }
  for (const std::string& warning : result.warnings | std::views::take(kMostWarnings))
    data["warnings"].push_back(sentence(warning));
  return serialize(data, -1);
}

}  // namespace opscope::html
