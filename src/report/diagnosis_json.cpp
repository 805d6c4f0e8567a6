#include "report/diagnosis_report.h"
#include "report/summary_json.h"

namespace opscope {
namespace {

constexpr std::string_view kDamageNames[] = {"loss",     "parameter", "optimizer_state", "buffer",
                                             "gradient", "exception", "output"};
constexpr std::string_view kHarmlessNames[] = {"loss_scale", "gradient_handled", "loss_dropped", "unfollowed",
                                               "absorbed",   "uninitialized",    "deliberate"};
constexpr std::string_view kIdleNames[] = {"not_trained", "unused", "target", "not_reached"};

// The whole stack of every hop would dwarf the rest.
OpPlace with_only_its_line(OpPlace place) {
  if (const SourceFrame* line = place.line()) place.stack = {*line};
  return place;
}

Json finding_json(const Finding& finding) {
  Json json{{"kind", finding.is_nan ? "nan" : "inf"}};
  json.update(json_of(finding.op));
  json["tensor"] = json_of(finding.tensor);
  json["cause"] = finding.cause.id;
  json["explanation"] = finding.cause.explanation;
  json["remedy"] = finding.cause.remedy;
  json["deliberate_inf"] = finding.deliberate_inf ? json_of(*finding.deliberate_inf) : Json();
  json["rival"] = finding.rival ? json_of(*finding.rival) : Json();
  json["damage"] = {{"kind", kDamageNames[static_cast<std::size_t>(finding.damage)]},
                    {"step", finding.damage_step},
                    {"rank", finding.damage_rank},
                    {"tensor", json_of(finding.damaged)},
                    {"parameters", finding.damaged_parameters},
                    {"step_was_skipped", finding.step_was_skipped}};
  json["steps"] = finding.steps;
  json["ranks"] = finding.ranks.empty() ? Json::array({finding.op.rank}) : Json(finding.ranks);
  Json& path = json["path"] = Json::array();
  for (const Hop& hop : finding.path) {
    Json& entry = path.emplace_back(json_of(with_only_its_line(hop.place)));
    entry["ops"] = hop.ops;
    entry["tensor"] = json_of(hop.tensor);
  }
  json["ops_omitted_from_path"] = finding.omitted_ops;
  return json;
}

Json harmless_json(const Harmless& harmless) {
  Json json{{"kind", harmless.is_nan ? "nan" : "inf"},
            {"reason", kHarmlessNames[static_cast<std::size_t>(harmless.reason)]}};
  json.update(json_of(harmless.place));
  json["steps"] = harmless.steps;
  return json;
}

Json flow_json(const FlowFinding& finding) {
  const bool is_error = finding.kind == FlowKind::kBackwardError;
  Json json{{"kind", is_error ? "backward_error" : "no_gradient"}};
  json.update(json_of(finding.place));
  json["cause"] = finding.cause.id;
  json["explanation"] = finding.cause.explanation;
  json["remedy"] = finding.cause.remedy;
  if (is_error) {
    json["message"] = finding.message;
    json["modified_by"] = finding.writer ? json_of(*finding.writer) : Json();
    json["tensor"] = finding.tensor ? json_of(*finding.tensor) : Json();
  } else {
    json["parameters"] = finding.parameters;
  }
  return json;
}

Json stall_json(const Stall& stall) {
  Json json{{"kind", "missed_collective"}};
  json.update(json_of(stall.place));
  json["cause"] = stall.cause.id;
  json["explanation"] = stall.cause.explanation;
  json["remedy"] = stall.cause.remedy;
  json["collective"] = json_of(stall.key);
  json["collective"].update(json_of(stall.collective));
  json["ranks"] = stall.late_ranks;
  json["waiting_ranks"] = stall.waiting_ranks;
  return json;
}

Json crash_json(const Crash& crash) {
  constexpr std::string_view kCauses[] = {"exception", "signal", "exit_status", "killed"};
  Json json{{"kind", "crash"}};
  json.update(json_of(crash.place));
  json["cause"] = kCauses[static_cast<std::size_t>(crash.kind)];
  json["explanation"] = "It " + crash.explanation;
  return json;
}

Json idle_json(const IdleParameters& idle) {
  return {{"reason", kIdleNames[static_cast<std::size_t>(idle.reason)]},
          {"rank", idle.rank},
          {"parameters", idle.names},
          {"cut", idle.cut ? json_of(*idle.cut) : Json()}};
}

}  // namespace

std::string diagnosis_json(const Diagnosis& diagnosis) {
  Json json{{"findings", Json::array()}, {"harmless", Json::array()}, {"without_gradient", Json::array()}};
  for (const Finding& finding : diagnosis.findings) json["findings"].push_back(finding_json(finding));
  if (diagnosis.stall) json["findings"].push_back(stall_json(*diagnosis.stall));
  json["crash"] = diagnosis.crash ? crash_json(*diagnosis.crash) : Json();
  if (diagnosis.crash_is_finding()) json["findings"].push_back(json["crash"]);
  for (const FlowFinding& finding : diagnosis.flow.findings) json["findings"].push_back(flow_json(finding));
  for (const IdleParameters& idle : diagnosis.flow.idle) json["without_gradient"].push_back(idle_json(idle));
  for (const Harmless& harmless : diagnosis.harmless) json["harmless"].push_back(harmless_json(harmless));
  json["warnings"] = diagnosis.warnings;
  json["verdict"] = diagnosis.has_findings() ? "found" : diagnosis.has_verdict() ? "clear" : "inconclusive";
  json["partial"] = diagnosis.is_partial || diagnosis.has_unfollowed_nan();
  json["processes"] = diagnosis.processes;
  json["steps"] = diagnosis.steps;
  json["ops"] = diagnosis.ops;
  return serialize(json, 2) + "\n";
}

}  // namespace opscope
