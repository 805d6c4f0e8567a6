#include "report/results/finding_json.h"

#include "report/findings/divergence.h"
#include "report/findings/wording.h"
#include "report/op_text.h"
#include "report/results/comparison_report.h"

namespace opscope {
namespace {

constexpr std::string_view kDamageNames[] = {"loss",     "parameter", "optimizer_state", "buffer",
                                             "gradient", "exception", "output"};

constexpr std::string_view kOmissionNames[] = {"",        "moments",      "step_count", "learning_rate", "loss_scale",
                                               "buffers", "random_state", "data",       "weights"};

// The whole stack of every hop would dwarf the rest.
OpPlace with_only_its_line(OpPlace place) {
  if (const SourceFrame* line = place.line()) place.stack = {*line};
  return place;
}

void add_evidence(Json& json, const OpSummary& op, const HarmfulNonFinite& harm) {
  json["tensor"] = json_of(harm.tensor);
  json["deliberate_inf"] = harm.deliberate_inf ? json_of(*harm.deliberate_inf) : Json();
  json["rival"] = harm.rival ? json_of(*harm.rival) : Json();
  json["damage"] = {{"kind", kDamageNames[static_cast<std::size_t>(harm.damage)]},
                    {"step", harm.damage_step},
                    {"rank", harm.damage_rank},
                    {"tensor", json_of(harm.damaged)},
                    {"parameters", harm.damaged_parameters},
                    {"step_was_skipped", harm.step_was_skipped}};
  json["steps"] = harm.steps;
  json["ranks"] = harm.ranks.empty() ? Json::array({op.rank}) : Json(harm.ranks);
  Json& path = json["path"] = Json::array();
  for (const Hop& hop : harm.path) {
    Json& entry = path.emplace_back(json_of(with_only_its_line(hop.place)));
    entry["ops"] = hop.ops;
    entry["tensor"] = json_of(hop.tensor);
  }
  json["ops_omitted_from_path"] = harm.omitted_ops;
}

void add_evidence(Json& json, const OpSummary& /*op*/, const MissedCollective& missed) {
  json["collective"] = json_of(missed.key);
  json["collective"].update(json_of(missed.collective));
  json["ranks"] = missed.late_ranks;
  json["waiting_ranks"] = missed.waiting_ranks;
}

void add_evidence(Json& /*json*/, const OpSummary& /*op*/, const Crash& /*crash*/) {}

void add_evidence(Json& json, const OpSummary& /*op*/, const BackwardError& error) {
  json["remedy"] = json.value("remedy", "");
  json["message"] = error.message;
  json["modified_by"] = error.writer ? json_of(*error.writer) : Json();
  json["tensor"] = error.tensor ? json_of(*error.tensor) : Json();
}

void add_evidence(Json& json, const OpSummary& /*op*/, const NoGradient& starved) {
  json["parameters"] = parameters_json(starved.parameters);
}

void add_evidence(Json& json, const OpSummary& op, const BrokenLaw& law) {
  json["parameters"] = parameters_json(law.parameters);
  json["related"] = law.related ? json_of(*law.related) : Json();
  json["ranks"] = law.ranks.empty() ? Json::array({op.rank}) : Json(law.ranks);
  Json& tensors = json["tensors"] = Json::array();
  for (const TensorSummary& tensor : law.tensors) tensors.push_back(json_of(tensor));
  if (!law.spike) return;
  json["spike"] = {{"of", law.spike->is_loss ? "loss" : "gradient_norm"},
                   {"step", law.spike->step},
                   {"usual", json_number(law.spike->usual)},
                   {"value", json_number(law.spike->value)}};
}

void add_evidence(Json& json, const OpSummary& /*op*/, const Divergence& divergence) {
  json["run"] = divergence.is_in_reference ? "reference" : "candidate";
  json["error"] = json_number(divergence.error);
  json["expected"] = json_number(divergence.expected);
  json["reference"] = divergence.reference_op ? json_of(*divergence.reference_op) : Json();
  const auto& token = divergence.token;
  json["token"] = token ? Json{{"sequence", token->sequence}, {"position", token->position}} : Json();
  const std::string_view omission = kOmissionNames[static_cast<std::size_t>(divergence.omission)];
  json["not_restored"] = omission.empty() ? Json() : Json(omission);
  json["differences"] = contrasts_json(divergence.contrasts);
  json["consequences"] = Json::array();
  for (const Consequence& consequence : divergence.consequences)
    json["consequences"].push_back(consequence_json(consequence));
  json["consequence_count"] = divergence.consequence_count;
  json["saved_tensors"] = saved_pairs_json(divergence.saved_pairs);
  json["capture"] = Json::array();
  for (const Capture& capture : divergence.captures) json["capture"].push_back(capture_command(capture));
}

void add_evidence(Json& json, const OpSummary& /*op*/, const Leak& leak) {
  json.update({{"bytes_per_step", leak.bytes_per_step()},
               {"bytes", leak.bytes},
               {"tensors", leak.tensors},
               {"first_step", leak.first_step},
               {"last_step", leak.last_step}});
}

void add_evidence(Json& json, const OpSummary& /*op*/, const OutOfMemory& failure) {
  json["requested_bytes"] = failure.requested_bytes ? Json(*failure.requested_bytes) : Json();
  json["bytes"] = failure.alive_bytes;
}

}  // namespace

Json json_of(const Finding& finding) {
  const Wording words = wording_of(finding);
  Json json{{"kind", words.kind}};
  const bool has_tensors = finding.kind() == FindingKind::kNonFinite || finding.kind() == FindingKind::kDivergence;
  json.update(has_tensors ? json_of(finding.op) : json_of(static_cast<const OpPlace&>(finding.op)));
  if (!words.cause.empty()) json["cause"] = words.cause;
  if (!words.explanation.empty()) json["explanation"] = words.explanation;
  if (!words.remedy.empty()) json["remedy"] = words.remedy;
  std::visit([&](const auto& evidence) { add_evidence(json, finding.op, evidence); }, finding.evidence);
  if (const Samples* samples = samples_of(finding)) {
    if (!samples->indices.empty()) json["samples"] = samples->indices;
    json["batch"] = {{"rows", samples->rows},
                     {"size", samples->batch_size},
                     {"dataset", samples->dataset},
                     {"keeps_order", samples->keeps_order}};
  }
  return json;
}

Json parameters_json(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(parameter_name(name));
  return list;
}

Json consequence_json(const Consequence& consequence) {
  return {{"what", subject_text(consequence.subject)},
          {"step", consequence.step},
          {"error", json_number(consequence.error)}};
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
  for (const auto& [op, slot, difference] : pairs) {
    const Json worst{{"index", difference->worst_index},
                     {"reference", json_number(difference->worst_reference)},
                     {"candidate", json_number(difference->worst_candidate)}};
    list.emplace_back(Json{{"tensor", slot},
                           {"error", json_number(difference->error)},
                           {"cosine", json_number(difference->cosine)},
                           {"differing", difference->differing},
                           {"worst", worst}})
        .update(json_of(op));
  }
  return list;
}

}  // namespace opscope
