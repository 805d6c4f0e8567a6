#include "report/precision_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/selection.h"
#include "report/op_text.h"
#include "report/summary_json.h"
#include "report/text.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

std::string op_line(const OpPlace& op) {
  const std::string module = op.module.empty() ? "" : " in " + printable(op.module);
  return fmt::format("{}  {} ({}){}", location_text(op), printable(short_op_name(op.name)), to_string(op.phase),
                     module);
}

// Gradients are left to the loss scale.
std::string hazards_text(std::string_view heading, std::string_view measure, std::vector<RangeHazard> hazards) {
  constexpr std::size_t kMostShown = 5;
  std::erase_if(hazards, [](const RangeHazard& hazard) { return hazard.op.phase == Phase::kBackward; });
  std::string text;
  for (const RangeHazard& hazard : std::span(hazards).first(std::min(hazards.size(), kMostShown))) {
    text += fmt::format("  {:11}{}: {} {:.3g}\n", heading, op_line(hazard.op), measure, hazard.size);
    if (const SourceFrame* line = hazard.op.line(); line != nullptr && !line->source.empty())
      text += fmt::format("{:17}{}\n", "", shortened(printable(line->source), 100));
  }
  if (hazards.size() > kMostShown) text += fmt::format("{:13}and {} more lines\n", "", hazards.size() - kMostShown);
  return text;
}

std::string scale_text(double scale) {
  return scale >= 1 && scale <= 65536 ? fmt::format("{:.0f}", scale) : fmt::format("2**{:.0f}", std::log2(scale));
}

std::string scales_text(const ScaleBound& lowest, const ScaleBound& highest) {
  const std::string verdict =
      lowest.scale <= highest.scale
          ? fmt::format("Loss scales from {} to {} are safe.", scale_text(lowest.scale), scale_text(highest.scale))
          : fmt::format("No loss scale is safe: it would have to be at least {} and at most {}. Use bfloat16.",
                        scale_text(lowest.scale), scale_text(highest.scale));
  return fmt::format("  {}\n    smallest gradient  {}: RMS {:.3g}\n    largest gradient   {}: up to {:.3g}\n", verdict,
                     op_line(lowest.op), lowest.size, op_line(highest.op), highest.size);
}

std::string outlook_text(const Float16Outlook& outlook) {
  std::string text =
      hazards_text("overflow", "up to", outlook.overflows) + hazards_text("underflow", "RMS", outlook.underflows);
  if (text.empty())
    text = fmt::format("  Nothing{} leaves float16's range.\n", outlook.lowest_scale ? " outside backward" : "");
  if (outlook.lowest_scale && outlook.highest_scale) text += scales_text(*outlook.lowest_scale, *outlook.highest_scale);
  return text;
}

Json hazards_json(const std::vector<RangeHazard>& hazards) {
  Json list = Json::array();
  for (const RangeHazard& hazard : hazards) {
    list.emplace_back(Json{{"size", json_number(hazard.size)}, {"calls", hazard.calls}}).update(json_of(hazard.op));
  }
  return list;
}

Json bound_json(const std::optional<ScaleBound>& bound) {
  if (!bound) return {};
  Json json{{"scale", json_number(bound->scale)}, {"size", json_number(bound->size)}};
  json.update(json_of(bound->op));
  return json;
}

Json outlook_json(const Float16Outlook& outlook) {
  return {{"overflows", hazards_json(outlook.overflows)},
          {"underflows", hazards_json(outlook.underflows)},
          {"lowest_scale", bound_json(outlook.lowest_scale)},
          {"highest_scale", bound_json(outlook.highest_scale)}};
}

}  // namespace

std::string precision_text(const PrecisionAdvice& advice) {
  std::string text = advice.is_partial ? "Only part of the run could be checked; see the notes below.\n\n" : "";
  text += fmt::format("Under float16 autocast:\n{}\nWith everything in float16, as after model.half():\n{}\n",
                      outlook_text(advice.autocast), outlook_text(advice.half));
  text += fmt::format("Judged by {} in {}; later steps may go further.\n", counted(advice.tensors, "tensor"),
                      counted(advice.steps, "step"));
  for (const std::string& warning : warning_texts(advice.warnings)) text += paragraph("Note: ", warning + ".");
  return text;
}

std::string precision_json(const PrecisionAdvice& advice) {
  const Json json{{"autocast", outlook_json(advice.autocast)},
                  {"half", outlook_json(advice.half)},
                  {"steps", advice.steps},
                  {"tensors", advice.tensors},
                  {"partial", advice.is_partial},
                  {"warnings", warning_texts(advice.warnings)}};
  return serialize(json, 2) + "\n";
}

}  // namespace opscope
