#include "report/plan/layer_description.h"

#include <nlohmann/json.hpp>

#include "plan/balance/files.h"

namespace opscope::plan {

std::string layer_description_json(const LayerDescription& description) {
  nlohmann::ordered_json root{{"name", description.name}};
  if (description.constant_memory != 0) root["constant_memory"] = description.constant_memory;
  for (const DescribedKind& kind : description.kinds) {
    nlohmann::ordered_json entry{{"name", kind.name},
                                 {"type", DescribedKind::kPlaceNames[static_cast<std::size_t>(kind.place)]},
                                 {"nb_layer", kind.count},
                                 {"time", kind.forward}};
    for (const Recompute type : kRecomputeTypes) {
      if (const auto time = kind.backward[type]) entry[kRecomputeKeys[type].time] = *time;
      if (type == kNone) entry["memory_parameter"] = kind.lasting_memory;
      if (const auto memory = kind.activations[type]) entry[kRecomputeKeys[type].memory] = *memory;
    }
    root["layers_description"].push_back(std::move(entry));
  }
  return root.dump(2) + "\n";
}

}  // namespace opscope::plan
