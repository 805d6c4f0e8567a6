#include "report/results/comparison_report.h"
#include "report/results/finding_json.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

constexpr std::string_view kVerdictNames[] = {"identical", "within_rounding", "inconclusive", "diverges"};

Json findings_json(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) list.push_back(json_of(finding));
  return list;
}

Json ends_json(const Ends& ends) {
  Json list = Json::array();
  for (const auto& [kind, reading] : ends.readings) {
    Json& entry = list.emplace_back(consequence_json(reading.difference));
    entry["expected"] = json_number(reading.expected);
  }
  return list;
}

Json forward_json(const ForwardPass& pass) {
  Json modules = Json::array();
  for (const ModuleError& one : pass.modules) {
    modules.push_back({{"module", one.module},
                       {"reference_module", one.reference_module},
                       {"error", json_number(one.error)},
                       {"expected", json_number(one.expected)}});
  }
  const std::size_t apart = pass.first_apart.value_or(0);
  return {{"step", pass.step},
          {"agrees_up_to", apart != 0 ? Json(pass.modules[apart - 1].module) : Json()},
          {"differs_from", pass.first_apart ? Json(pass.modules[apart].module) : Json()},
          {"modules", modules},
          {"tokens",
           {{"paired", pass.tokens.paired},
            {"padding", pass.tokens.padding},
            {"only_in_reference", pass.tokens.only_in_reference},
            {"only_in_candidate", pass.tokens.only_in_candidate},
            {"not_kept", pass.tokens.unknown}}}};
}

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  Json json;
  json["verdict"] = kVerdictNames[static_cast<std::size_t>(comparison.verdict)];
  json["ends"] = ends_json(comparison.ends);
  json["forward"] = comparison.forward ? forward_json(*comparison.forward) : Json();
  json["findings"] = findings_json(comparison.findings);
  json["harmless"] = findings_json(comparison.harmless);
  json["settings"] = contrasts_json(comparison.settings);
  json["warnings"] = warning_texts(comparison.warnings);
  json["partial"] = comparison.is_partial();
  json["drift_step"] = comparison.ends.drift ? Json(*comparison.ends.drift) : Json();
  json["steps"] = comparison.steps;
  json["step_offset"] = comparison.step_offset;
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
