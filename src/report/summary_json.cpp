#include "report/summary_json.h"

#include <cmath>

namespace opscope {
namespace {

Json json_of(const Digest& digest) {
  Json json{{"count", digest.count},
            {"nan", digest.nan},
            {"pos_inf", digest.pos_inf},
            {"neg_inf", digest.neg_inf},
            {"zero", digest.zero}};
  const auto of_finite = [&](double number) { return digest.finite() == 0 ? Json() : json_number(number); };
  json["min"] = of_finite(digest.min);
  json["max"] = of_finite(digest.max);
  json["mean"] = of_finite(digest.mean);
  json["l2"] = of_finite(static_cast<double>(digest.l2()));
  return json;
}

Json json_of(const ScalarSummary& scalar) {
  Json items = Json::array();
  for (const auto& item : scalar.items) {
    const auto* real = std::get_if<double>(&item);
    items.push_back(real != nullptr ? json_number(*real)
                                    : std::visit([](const auto& value) { return Json(value); }, item));
  }
  return scalar.is_list ? items : items.front();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const std::vector<TensorSummary>& tensors) {
  Json list = Json::array();
  for (const TensorSummary& tensor : tensors) list.push_back(opscope::json_of(tensor));
  return list;
}

}  // namespace

Json json_number(double number) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  return number;
}

Json json_of(const TensorSummary& tensor) {
  Json json;
  json["slot"] = text_or_null(tensor.slot);
  json["name"] = text_or_null(tensor.name);
  json["dtype"] = traits(tensor.dtype).name;
  json["shape"] = tensor.shape;
  json["device"] = tensor.device;
  json["special"] = text_or_null(tensor.special);
  json["placement"] = text_or_null(tensor.placement);
  json["producers"] = tensor.producers;
  json["statistics"] = tensor.digest ? json_of(*tensor.digest) : Json();
  return json;
}

Json json_of(const OpPlace& place) {
  Json json;
  json["phase"] = to_string(place.phase);
  json["step"] = place.step;
  json["rank"] = place.rank;
  json["op"] = place.name;
  json["op_id"] = place.id;
  json["node"] = text_or_null(place.node);
  json["module"] = place.module;
  json["module_type"] = place.module_type;
  Json& stack = json["stack"] = Json::array();
  for (const SourceFrame& frame : place.stack) {
    stack.push_back(
        {{"file", frame.file}, {"line", frame.line}, {"function", frame.function}, {"source", frame.source}});
  }
  return json;
}

Json json_of(const CollectiveKey& key) {
  return {{"group", key.group}, {"sequence", key.sequence}, {"group_size", key.group_size}};
}

Json json_of(const OpSummary& op) {
  Json json = json_of(static_cast<const OpPlace&>(op));
  json["thread"] = op.thread;
  json["start_ns"] = op.start_ns;
  json["duration_ns"] = op.duration_ns;
  json["threw"] = op.threw;
  Json& arguments = json["arguments"] = Json::object();
  for (const ScalarSummary& scalar : op.scalars) arguments[scalar.slot] = json_of(scalar);
  json["inputs"] = json_of(op.inputs);
  json["outputs"] = json_of(op.outputs);
  json["collective"] = op.collective ? json_of(*op.collective) : Json();
  return json;
}

std::string serialize(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace opscope
