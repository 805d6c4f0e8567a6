#include "report/comparison_report.h"
#include "report/summary_json.h"

namespace opscope {
namespace {

constexpr std::string_view kVerdictNames[] = {"identical", "within_rounding", "inconclusive", "diverges"};

Json consequence_json(const Consequence& consequence) {
  return {{"what", consequence.what}, {"step", consequence.step}, {"error", json_number(consequence.error)}};
}

Json divergences_json(const std::vector<Divergence>& divergences) {
  Json list = Json::array();
  for (const Divergence& divergence : divergences) {
    Json& json = list.emplace_back(Json{{"kind", divergence.kind}});
    json.update(json_of(divergence.op));
    json["explanation"] = divergence.explanation;
    json["error"] = json_number(divergence.error);
    json["expected"] = json_number(divergence.expected);
    json["reference"] = divergence.reference_op ? json_of(*divergence.reference_op) : Json();
    json["differences"] = Json::array();
    for (const auto& [what, reference, candidate] : divergence.contrasts) {
      json["differences"].push_back({{"what", what}, {"reference", reference}, {"candidate", candidate}});
    }
    json["consequences"] = Json::array();
    for (const Consequence& consequence : divergence.consequences)
      json["consequences"].push_back(consequence_json(consequence));
    json["consequence_count"] = divergence.consequence_count;
  }
  return list;
}

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  Json json;
  json["verdict"] = kVerdictNames[static_cast<std::size_t>(comparison.verdict)];
  json["findings"] = divergences_json(comparison.findings);
  json["harmless"] = divergences_json(comparison.harmless);
  json["warnings"] = comparison.warnings;
  json["steps"] = comparison.steps;
  json["reference_ops"] = comparison.reference_ops;
  json["candidate_ops"] = comparison.candidate_ops;
  json["paired_ops"] = comparison.paired_ops;
  json["loss_scales"] = comparison.loss_scales;
  json["largest"] = comparison.largest ? consequence_json(*comparison.largest) : Json();
  return serialize(json, 2) + "\n";
}

}  // namespace opscope
