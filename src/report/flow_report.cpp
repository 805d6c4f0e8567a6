#include "report/flow_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/selection.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope {
namespace {

constexpr std::string_view kIdleReasons[] = {
    "frozen, or in no optimizer that stepped",
    "no loss depends on them",
    "they only make targets, or are updated in another way",
    "backward did not reach them",
};

std::string name_list(const std::vector<std::string>& names, std::size_t most) {
  const std::string listed = fmt::to_string(fmt::join(std::span(names).first(std::min(most, names.size())), ", "));
  return names.size() <= most ? listed : fmt::format("{} and {} more", listed, with_commas(names.size() - most));
}

std::string write_text(const FlowFinding& finding) {
  if (!finding.writer || !finding.tensor) return "";
  const OpPlace& write = *finding.writer;
  const std::string tensor = finding.tensor->name.empty() ? "The " + type_text(*finding.tensor) + " that it saved"
                                                          : "Its " + printable(finding.tensor->name);
  return fmt::format("{} was modified by {}{}:\n\n{}\n", tensor, printable(short_op_name(write.name)),
                     write.step == finding.place.step ? "" : fmt::format(" in step {}", write.step),
                     source_text(write, "  "));
}

}  // namespace

std::string flow_headline(const FlowFinding& finding, bool with_rank) {
  const OpPlace& place = finding.place;
  const std::string rank = with_rank || place.rank != 0 ? fmt::format(" on rank {}", place.rank) : "";
  const std::string module = place.module.empty() ? "" : ", in " + module_text(place);
  if (finding.kind == FlowKind::kNoGradient) {
    return fmt::format("{} never got a gradient{}", counted(finding.parameters.size(), "parameter"), rank);
  }
  return fmt::format("Backward raised an exception in step {}{}{}{}", place.step, rank,
                     place.node.empty() ? "" : ", in autograd node " + printable(place.node), module);
}

std::string flow_story(const FlowFinding& finding, bool with_rank) {
  constexpr std::size_t kLongestMessage = 300;
  std::string text = flow_headline(finding, with_rank) + "\n\n";
  text += paragraph("  ", finding.kind == FlowKind::kNoGradient
                              ? name_list(finding.parameters, 6)
                              : shortened(finding.message.substr(0, finding.message.find(" Hint:")), kLongestMessage));
  if (!finding.place.stack.empty()) {
    text += fmt::format("\n{}:\n\n{}", finding.node != 0 ? "The node was made at" : "The gradient is cut off at",
                        source_text(finding.place, "  "));
  } else if (finding.node != 0) {
    text += "\nThe node has no stack, because its forward pass was not recorded.\n";
  }
  text += "\n" + write_text(finding) + paragraph("Cause:  ", finding.cause.explanation);
  return finding.cause.remedy.empty() ? text : text + paragraph("Remedy: ", finding.cause.remedy);
}

std::string idle_text(const GradientFlow& flow, bool in_full) {
  std::size_t count = 0;
  for (const IdleParameters& idle : flow.idle) count += idle.names.size();
  if (count == 0) return "";
  std::string text = fmt::format("\n{} got no gradient, which seems to be meant", counted(count, "parameter"));
  if (!in_full) return text + " (--all lists them).\n";
  text += ":\n";
  for (const IdleParameters& idle : flow.idle) {
    text += paragraph(
        "  ", fmt::format("{}: {}{}", name_list(idle.names, 6), kIdleReasons[static_cast<std::size_t>(idle.reason)],
                          idle.cut ? "; cut off at " + location_text(*idle.cut) : ""));
  }
  return text;
}

}  // namespace opscope
