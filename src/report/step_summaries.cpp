#include "report/step_summaries.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "report/csv.h"
#include "report/summary_json.h"
#include "report/text.h"

namespace opscope {
namespace {

using Number = std::optional<double>;

double seconds_of(const StepSummary& summary) { return static_cast<double>(summary.time_ns) * 1e-9; }

std::string text_line(std::uint32_t rank, const StepSummary& summary) {
  const auto cell = [](Number number, int digits = 6) {
    return number ? fmt::format("{:.{}g}", *number, digits) : "-";
  };
  const auto size_of = [](const ModuleNorms& norms) {
    return std::isnan(norms.gradient.value_or(0)) ? HUGE_VAL : norms.gradient.value_or(0);
  };
  const auto largest = std::ranges::max_element(summary.modules, {}, size_of);
  return fmt::format("{:4} {:8} {:10.2f} {:>12} {:>13} {:>10} {:>13} {:>11}{}\n", rank, summary.step,
                     seconds_of(summary), cell(summary.loss), cell(summary.gradient_norm), cell(summary.loss_scale),
                     cell(learning_rate_of(summary)), cell(update_norm_of(summary), 3),
                     largest == summary.modules.end() ? "" : "  " + printable(largest->module));
}

std::string csv_rows(std::uint32_t rank, const StepSummary& summary) {
  const auto row = [&](std::string_view module, std::initializer_list<Number> numbers) {
    CsvRow cells;
    cells.count(rank).count(summary.step).number(seconds_of(summary)).text(module);
    for (const Number number : numbers) number ? cells.number(*number) : cells.blanks(1);
    return cells.line();
  };
  std::string text = row("", {summary.loss,
                              summary.loss_scale,
                              summary.gradient_norm,
                              {},
                              update_norm_of(summary),
                              learning_rate_of(summary)});
  for (const ModuleNorms& norms : summary.modules)
    text += row(norms.module, {{}, {}, norms.gradient, norms.parameters, norms.update, {}});
  return text;
}

std::string json_line(std::uint32_t rank, const StepSummary& summary) {
  const auto value = [](Number number) { return number ? json_number(*number) : Json(); };
  Json modules = Json::array();
  for (const auto& [module, gradient, parameters, update] : summary.modules) {
    modules.push_back({{"module", module},
                       {"gradient_norm", value(gradient)},
                       {"parameter_norm", value(parameters)},
                       {"update_norm", value(update)}});
  }
  Json rates = Json::array();
  for (const Number rate : summary.learning_rates) rates.push_back(value(rate));
  return serialize({{"rank", rank},
                    {"step", summary.step},
                    {"seconds", seconds_of(summary)},
                    {"loss", value(summary.loss)},
                    {"gradient_norm", value(summary.gradient_norm)},
                    {"loss_scale", value(summary.loss_scale)},
                    {"learning_rates", rates},
                    {"update_norm", value(update_norm_of(summary))},
                    {"modules", modules}},
                   -1);
}

}  // namespace

Number learning_rate_of(const StepSummary& summary) {
  return summary.learning_rates.empty() ? std::nullopt : std::ranges::max(summary.learning_rates);
}

Number update_norm_of(const StepSummary& summary) {
  ModuleNorms whole{.update = summary.modules.empty() ? std::nullopt : Number(0)};
  for (const ModuleNorms& norms : summary.modules) whole.add(norms);
  return whole.update;
}

std::string list_summaries(std::span<const RankSummaries> ranks, ListFormat format) {
  std::string rows;
  for (const auto& [rank, steps] : ranks) {
    for (const StepSummary& summary : steps) {
      if (format == ListFormat::kText) rows += text_line(rank, summary);
      if (format == ListFormat::kCsv) rows += csv_rows(rank, summary);
      if (format == ListFormat::kJson) rows.append(rows.empty() ? "\n" : ",\n").append(json_line(rank, summary));
    }
  }
  if (format == ListFormat::kJson) return "{\"steps\": [" + rows + "\n]}\n";
  if (format == ListFormat::kCsv)
    return "rank,step,seconds,module,loss,loss_scale,gradient_norm,parameter_norm,update_norm,learning_rate\r\n" + rows;
  return "rank     step    seconds         loss gradient norm loss scale learning rate update norm  largest "
         "gradient\n" +
         rows;
}

}  // namespace opscope
