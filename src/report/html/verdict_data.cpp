#include "report/html/verdict_data.h"

#include <algorithm>

#include "report/html/packing.h"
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

// These two put up with a key that a kind of finding lacks.
std::string text_at(const Json& json, const char* key) {
  const auto found = json.find(key);
  if (found == json.end() || !found->is_string()) return "";
  return found->get<std::string>();
}

std::uint64_t number_at(const Json& json, const char* key) {
  const auto found = json.find(key);
  return found != json.end() && found->is_number_unsigned() ? found->get<std::uint64_t>() : 0;
}

std::string sentence(std::string_view text) { return shortened(printable(text), kLongestSentence); }

// The stack, and the source around the line that is to blame.
Json place_data(const Json& place, const RecordedLines& lines) {
  OpPlace found;
  for (const Json& frame : place.value("stack", Json())) {
    const std::string file = text_at(frame, "file");
    found.stack.push_back({file, static_cast<std::uint32_t>(number_at(frame, "line")), text_at(frame, "function"),
                           text_at(frame, "source"), lines.owner_of(file)});
  }
  Json data{{"stack", Json::array()}, {"excerpt", Json::array()}};
  for (const SourceFrame& frame : std::span(found.stack).first(std::min(found.stack.size(), kMostVerdictFrames))) {
    data["stack"].push_back(frame_row(frame));
  }
  if (const SourceFrame* line = found.line()) {
    data["line"] = frame_row(*line);
    for (const SourceFrame& near : lines.around(*line)) {
      data["excerpt"].push_back({{"number", near.line}, {"frame", frame_row(near)}, {"is_blamed", near == *line}});
    }
  }
  return data;
}

Json finding_data(const Json& finding, const RecordedLines& lines) {
  Json data = place_data(finding, lines);
  for (const char* key : {"kind", "phase", "op", "node", "module", "explanation", "remedy"}) {
    data[key] = sentence(text_at(finding, key));
  }
  for (const char* key : {"step", "rank", "op_id", "error", "expected", "bytes_per_step", "requested_bytes"}) {
    if (finding.contains(key) && finding[key].is_primitive()) data[key] = finding[key];
  }
  data["differences"] = Json::array();
  for (const Json& difference : finding.value("differences", Json())) {
    Json& row = data["differences"].emplace_back();
    for (const char* key : {"what", "reference", "candidate"}) row[key] = sentence(text_at(difference, key));
  }
  for (const char* key : {"reference", "deliberate_inf", "modified_by", "collective"}) {
    if (finding.contains(key) && finding[key].is_object())
      data["related"][key] = place_data(finding[key], lines)["line"];
  }
  return data;
}

}  // namespace

std::vector<Blame> blames_of(const Judgement& judgement) {
  std::vector<Blame> blames;
  const Json json = Json::parse(judgement.json);
  for (const Json& finding : json.at("findings")) {
    blames.push_back({number_at(finding, "rank"), number_at(finding, "step"), number_at(finding, "op_id"),
                      text_at(finding, "kind")});
  }
  return blames;
}

void RecordedLines::add(const Trace& trace) {
  for (const Frame& frame : std::span(trace.frames).subspan(1)) {
    const std::string file(trace.text(frame.file));
    files_[file].try_emplace(frame.line, SourceFrame{file, frame.line, std::string(trace.text(frame.function)),
                                                     std::string(trace.text(frame.source)), frame.owner});
  }
}

CodeOwner RecordedLines::owner_of(const std::string& file) const {
  const auto found = files_.find(file);
  return found == files_.end() ? CodeOwner::kUser : found->second.begin()->second.owner;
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

std::string bounded_text(const Judgement& judgement) {
  if (judgement.text.size() <= kLongestReport) return judgement.text;
  return judgement.text.substr(0, judgement.text.rfind('\n', kLongestReport) + 1).substr(0, kLongestReport) +
         "... `opscope " + judgement.command + "` has the rest.\n";
}

std::string verdict_data(const Judgement& judgement, const RecordedLines& lines) {
  const Json json = Json::parse(judgement.json);
  const Json& findings = json.at("findings");
  const bool is_unsure = text_at(json, "verdict") == "inconclusive" || json.value("partial", false);
  const std::string first_line = judgement.text.substr(0, judgement.text.find('\n'));
  Json data{{"command", judgement.command},
            {"status", !findings.empty() ? "found"
                       : is_unsure       ? "unsure"
                                         : "clear"},
            {"headline", shortened(judgement.headline.empty() ? first_line : judgement.headline, kLongestSentence)},
            {"text", bounded_text(judgement)},
            {"finding_count", findings.size()},
            {"findings", Json::array()},
            {"warnings", Json::array()}};
  for (const Json& finding : findings) {
    if (data["findings"].size() < kMostFindings) data["findings"].push_back(finding_data(finding, lines));
  }
  for (const Json& warning : json.value("warnings", Json())) {
    if (data["warnings"].size() < kMostWarnings) data["warnings"].push_back(sentence(warning.get<std::string>()));
  }
  return serialize(data, -1);
}

}  // namespace opscope::html
