#include "report/findings/wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/findings/kinds.h"
#include "report/text.h"

namespace opscope {

Wording wording_of(const Finding& finding) {
  return std::visit([&](const auto& evidence) { return words::wording(finding.op, evidence); }, finding.evidence);
}

std::string headline(const Finding& finding, bool with_rank) {
  return std::visit([&](const auto& evidence) { return words::headline(finding.op, evidence, with_rank); },
                    finding.evidence);
}

std::string story(const Finding& finding, StoryStyle style) {
  return std::visit([&](const auto& evidence) { return words::story(finding.op, evidence, style); }, finding.evidence);
}

std::string words::on_rank(const OpPlace& place, bool with_rank) {
  return with_rank || place.rank != 0 ? fmt::format(" on rank {}", place.rank) : "";
}

std::string words::steps_up_to(std::uint64_t step) {
  return fmt::format("--steps {}:{}", step - std::min<std::uint64_t>(step, 2), step + 1);
}

std::string words::cause_and_remedy(const Wording& wording) {
  return paragraph("Cause:  ", wording.explanation) +
         (wording.remedy.empty() ? "" : paragraph("Remedy: ", wording.remedy));
}

}  // namespace opscope
