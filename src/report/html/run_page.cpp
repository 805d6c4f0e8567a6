#include "report/html/run_page.h"

#include <fmt/format.h>

#include "report/html/page.h"
#include "report/html/sections.h"
#include "report/text.h"
#include "report/vitals_report.h"
#include "trace/trace.h"

namespace opscope::html {
namespace {

// The verdicts and the page's own sources come on top.
constexpr SizeBudget kWholeBudget{.bytes = 8'500'000, .ops = 24'000, .graph_nodes = 12'000, .points = 4'000};
constexpr std::size_t kFewestPoints = 400;
constexpr std::size_t kLongestVital = 1000;

Json vitals_data(const ProcessView& view, const SizeBudget& budget) {
  Json rows = Json::array();
  std::map<std::string_view, std::array<Json, 2>> by_key;
  for (const auto& [side, vitals] : {std::pair{0U, &view.vitals.vitals}, {1U, &view.reference_vitals.vitals}}) {
    for (const auto& [key, value] : *vitals) {
      if (const auto shown = shown_vital(key, value)) by_key[key][side] = shortened(*shown, kLongestVital);
    }
  }
  for (const auto& [key, values] : by_key) {
    if (rows.size() < budget.points) rows.push_back(Json::array({shortened(key, kLongestVital), values[0], values[1]}));
  }
  const bool is_cut = rows.size() < by_key.size();
  return {{"list", packed({"key", "value", "reference"}, std::move(rows))},
          {"note", is_cut ? fmt::format("`opscope vitals` lists all {}.", with_commas(by_key.size())) : ""}};
}

std::string process_data(const ProcessView& view, const SizeBudget& budget) {
  Pools pools;
  Json data{{"name", printable(view.name)}, {"rank", view.trace->rank}, {"step", view.step}};
  data["graph"] = graph_data(view, budget, pools);
  data["steps"] = step_data(view, budget, pools);
  data["errors"] = error_data(view, budget, pools);
  data["memory"] = memory_data(view, budget, pools);
  data["vitals"] = vitals_data(view, budget);
  data["ops"] = op_data(view, budget, pools);
  pools.move_into(data);
  return serialize(data, -1);
}

// What a '<' will take in the page.
std::size_t escaped_size(std::string_view json) { return json.size() + 5 * std::ranges::count(json, '<'); }

}  // namespace

SizeBudget budget_for(std::size_t index, std::size_t processes) {
  const std::size_t parts = processes == 1 ? 1 : index == 0 ? 2 : 2 * (processes - 1);
  return {kWholeBudget.bytes / parts, kWholeBudget.ops / parts, kWholeBudget.graph_nodes / parts,
          std::max(kWholeBudget.points / parts, kFewestPoints)};
}

void RunPage::add(const ProcessView& view, SizeBudget budget) {
  lines_.add(*view.trace);
  if (view.reference) lines_.add(*view.reference);
  std::string data = process_data(view, budget);
  // Long names and deep stacks make ops larger than the counts allow for.
  while (escaped_size(data) > budget.bytes && budget.ops > 1) {
    budget = {budget.bytes, budget.ops / 2, std::min(budget.graph_nodes, budget.ops / 2), budget.points / 2};
    data = process_data(view, budget);
  }
  processes_.push_back(std::move(data));
}

std::string RunPage::finish(const RunHeading& heading, const std::vector<CommandResult>& results,
                            const Comparison* comparison) const {
  std::vector<std::string> verdicts;
  verdicts.reserve(results.size());
  for (const CommandResult& result : results) verdicts.push_back(verdict_data(result, lines_));
  const Json about{{"run", printable(heading.run)},
                   {"reference", printable(heading.reference)},
                   {"version", heading.version},
                   {"notes", heading.notes}};
  const Json forward = comparison != nullptr && comparison->forward ? forward_data(*comparison->forward) : Json();
  return page("run",
              fmt::format(R"({{"about":{},"verdicts":[{}],"forward":{},"processes":[{}]}})", serialize(about, -1),
                          fmt::join(verdicts, ","), serialize(forward, -1), fmt::join(processes_, ",")),
              bounded_text(results.front()));
}

}  // namespace opscope::html
