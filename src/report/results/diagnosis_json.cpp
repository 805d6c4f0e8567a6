#include "report/findings/broken_law.h"
#include "report/results/diagnosis_report.h"
#include "report/results/finding_json.h"

namespace opscope {
namespace {

constexpr std::string_view kHarmlessNames[] = {"loss_scale", "gradient_handled", "loss_dropped", "unfollowed",
                                               "absorbed",   "uninitialized",    "deliberate"};
constexpr std::string_view kIdleNames[] = {"not_trained", "unused", "target", "not_reached", "frozen"};

Json harmless_json(const Harmless& harmless) {
  Json json{{"kind", harmless.is_nan ? "nan" : "inf"},
            {"reason", kHarmlessNames[static_cast<std::size_t>(harmless.reason)]}};
  json.update(json_of(harmless.place));
  json["steps"] = harmless.steps;
  return json;
}

Json idle_json(const IdleParameters& idle) {
  return {{"reason", kIdleNames[static_cast<std::size_t>(idle.reason)]},
          {"rank", idle.rank},
          {"parameters", parameters_json(idle.names)},
          {"cut", idle.cut ? json_of(*idle.cut) : Json()}};
}

Json laws_json(const std::vector<Law>& laws) {
  Json list = Json::array();
  for (const Law law : laws) list.push_back(name_of(law).key);
  return list;
}

}  // namespace

std::string diagnosis_json(const Diagnosis& diagnosis) {
  Json json{{"findings", Json::array()},
            {"suspicions", Json::array()},
            {"harmless", Json::array()},
            {"without_gradient", Json::array()}};
  for (const Finding& finding : diagnosis.findings) json["findings"].push_back(json_of(finding));
  for (const Finding& finding : diagnosis.suspicions) json["suspicions"].push_back(json_of(finding));
  json["crash"] = diagnosis.crash ? json_of(*diagnosis.crash) : Json();
  for (const IdleParameters& idle : diagnosis.idle) json["without_gradient"].push_back(idle_json(idle));
  for (const Harmless& harmless : diagnosis.harmless) json["harmless"].push_back(harmless_json(harmless));
  json["warnings"] = warning_texts(diagnosis);
  json["verdict"] = diagnosis.has_findings() ? "found" : diagnosis.has_verdict() ? "clear" : "inconclusive";
  json["partial"] = diagnosis.is_narrowed();
  json["checked"] = laws_json(diagnosis.checked);
  json["not_checked"] = laws_json(diagnosis.unchecked);
  json["ignored"] = diagnosis.ignored;
  const RankBadStep* const kept = diagnosis.kept_step();
  json["kept_step"] = kept == nullptr ? Json() : Json(kept->bad.step);
  json["processes"] = diagnosis.processes;
  json["steps"] = diagnosis.steps;
  json["ops"] = diagnosis.ops;
  return serialize(json, 2) + "\n";
}

}  // namespace opscope
