#include "report/findings/wording.h"

#include <fmt/format.h>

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

const Samples* samples_of(const Finding& finding) {
  return std::visit(
      [](const auto& evidence) -> const Samples* {
        if constexpr (requires { evidence.samples; }) {
          if (evidence.samples) return &*evidence.samples;
        }
        return nullptr;
      },
      finding.evidence);
}

std::string samples_sentence(const Samples& samples) {
  const auto listed = [](const auto& numbers) {
    constexpr std::size_t kMostListed = 8;
    const std::size_t count = std::min(numbers.size(), kMostListed);
    return fmt::format("{}{}", fmt::join(std::span(numbers).first(count), ", "),
                       count < numbers.size() ? fmt::format(" and {} more", numbers.size() - count) : "");
  };
  const bool is_one = samples.rows.size() == 1;
  const std::string rows =
      fmt::format("{} {} of a batch of {}", is_one ? "Row" : "Rows", listed(samples.rows), samples.batch_size);
  if (samples.indices.empty()) return rows + ".";
  if (samples.batch_size == 1) {
    return fmt::format("The batch has only index {} of the dataset ({}), so other samples may fare no better.",
                       samples.indices.front(), samples.dataset);
  }
  return fmt::format("{}, which {} {} of the dataset ({}){}.", rows, is_one ? "is index" : "are indices",
                     listed(samples.indices), samples.dataset,
                     samples.keeps_order ? "" : " if its collate function keeps the order");
}

std::string samples_text(const Samples& samples) { return paragraph("Sample: ", printable(samples_sentence(samples))); }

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
