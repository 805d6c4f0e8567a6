#include "report/summary_json.h"
#include "report/vitals_report.h"

namespace opscope {

std::string vitals_json(std::span<const ProcessVitals> processes) {
  Json list = Json::array();
  for (const ProcessVitals& process : processes) {
    Json vitals = Json::object();
    for (const auto& [key, value] : process.vitals) vitals[key] = value;
    list.push_back({{"rank", process.rank}, {"process", process.name}, {"vitals", std::move(vitals)}});
  }
  return serialize({{"processes", std::move(list)}}, 2) + "\n";
}

}  // namespace opscope
