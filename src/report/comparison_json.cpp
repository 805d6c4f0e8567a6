#include "report/comparison_report.h"
#include "report/summary_json.h"

namespace opscope {
namespace {

constexpr std::string_view kVerdictNames[] = {"identical", "within_rounding", "inconclusive", "diverges"};

Json consequence_json(const Consequence& consequence) {
  return {{"what", consequence.what}, {"step", consequence.step}, {"error", json_number(consequence.error)}};
}

Json contrasts_json(const std::vector<Contrast>& contrasts) {
  Json list = Json::array();
  for (const auto& [what, reference, candidate] : contrasts) {
    list.push_back({{"what", what}, {"reference", reference}, {"candidate", candidate}});
  }
  return list;
}

Json saved_pairs_json(const std::vector<SavedPair>& pairs) {
  Json list = Json::array();
  for (const auto& [op, slot, gap] : pairs) {
    const Json worst{{"index", gap->worst_index},
                     {"reference", json_number(gap->worst_reference)},
                     {"candidate", json_number(gap->worst_candidate)}};
    list.emplace_back(Json{{"tensor", slot},
                           {"error", json_number(gap->error)},
                           {"cosine", json_number(gap->cosine)},
                           {"differing", gap->differing},
                           {"worst", worst}})
        .update(json_of(op));
  }
  return list;
}

Json divergences_json(const std::vector<Divergence>& divergences) {
  Json list = Json::array();
  for (const Divergence& divergence : divergences) {
    Json& json = list.emplace_back(Json{{"kind", divergence.kind}});
    json.update(json_of(divergence.op));
    json["run"] = divergence.is_in_reference ? "reference" : "candidate";
    json["explanation"] = divergence.explanation;
    json["error"] = json_number(divergence.error);
    json["expected"] = json_number(divergence.expected);
    json["reference"] = divergence.reference_op ? json_of(*divergence.reference_op) : Json();
    json["differences"] = contrasts_json(divergence.contrasts);
    json["consequences"] = Json::array();
    for (const Consequence& consequence : divergence.consequences)
      json["consequences"].push_back(consequence_json(consequence));
    json["consequence_count"] = divergence.consequence_count;
    json["saved_tensors"] = saved_pairs_json(divergence.saved_pairs);
    json["capture"] = Json::array();
    for (const Capture& capture : divergence.captures) json["capture"].push_back(capture_command(capture));
  }
  return list;
}

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  Json json;
  json["verdict"] = kVerdictNames[static_cast<std::size_t>(comparison.verdict)];
  json["findings"] = divergences_json(comparison.findings);
  json["harmless"] = divergences_json(comparison.harmless);
  json["settings"] = contrasts_json(comparison.settings);
  json["warnings"] = comparison.warnings;
  json["partial"] = comparison.is_partial();
  json["drift_step"] = comparison.ends.drift ? Json(*comparison.ends.drift) : Json();
  json["steps"] = comparison.steps;
  json["reference_ops"] = comparison.reference_ops;
  json["candidate_ops"] = comparison.candidate_ops;
  json["paired_ops"] = comparison.paired_ops;
  json["across_layouts"] = comparison.is_across_layouts ? Json{{"gradients", comparison.gradients},
                                                               {"paired_gradients", comparison.paired_gradients}}
                                                        : Json();
  json["loss_scales"] = comparison.loss_scales;
  json["largest"] = comparison.largest ? consequence_json(*comparison.largest) : Json();
  json["saved_tensors"] = saved_pairs_json(comparison.saved_pairs);
  return serialize(json, 2) + "\n";
}

}  // namespace opscope
