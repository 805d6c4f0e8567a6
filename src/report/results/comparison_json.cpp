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

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  Json json;
  json["verdict"] = kVerdictNames[static_cast<std::size_t>(comparison.verdict)];
  json["findings"] = findings_json(comparison.findings);
  json["harmless"] = findings_json(comparison.harmless);
  json["settings"] = contrasts_json(comparison.settings);
  json["warnings"] = warning_texts(comparison.warnings);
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
