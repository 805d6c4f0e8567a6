#include "api/plan/recorded_layers.h"

#include "api/runs.h"
#include "base/error.h"
#include "report/layer_description.h"

namespace opscope::plan {

std::optional<std::string> recorded_layers(const std::string& path) {
  if (run_bytes(path) == 0) return std::nullopt;
  const Trace trace = open_run(path).front().read({});
  try {
    return layer_description_json(path, profile_layers(trace));
  } catch (const Error& error) {
    throw Error("cannot take layers from " + path + ": " + error.what());
  }
}

}  // namespace opscope::plan
