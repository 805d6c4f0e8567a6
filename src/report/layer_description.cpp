#include "report/layer_description.h"

#include <algorithm>

#include "report/summary_json.h"

namespace opscope {
namespace {

double megabytes(std::uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

double median(std::span<const LayerProfile> layers, double LayerProfile::* member) {
  std::vector<double> times(layers.size());
  std::ranges::transform(layers, times.begin(), member);
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

Json kind_json(std::string_view type, std::span<const LayerProfile> layers) {
  const LayerProfile& last = layers.back();
  const double forward = median(layers, &LayerProfile::forward_ms);
  const double backward = median(layers, &LayerProfile::backward_ms);
  Json json{
      {"name", layers.size() == 1 ? last.name : layers.front().name + " to " + last.name},
      {"type", type},
      {"nb_layer", layers.size()},
      {"time", forward},
      {"backward_time", backward},
      {"memory_parameter", megabytes(last.lasting_bytes)},
      {"memory_activation", megabytes(std::ranges::max(layers, {}, &LayerProfile::activation_bytes).activation_bytes)}};
  if (type == "BODY") {
    json["recompute_time"] = forward + backward;
    json["memory_recompute"] = megabytes(last.output_bytes);
  }
  return json;
}

bool are_alike(const LayerProfile& a, const LayerProfile& b) {
  const auto is_near = [](std::uint64_t x, std::uint64_t y) { return std::max(x, y) - std::min(x, y) <= x / 10; };
  return a.lasting_bytes == b.lasting_bytes && is_near(a.activation_bytes, b.activation_bytes);
}

}  // namespace

std::string layer_description_json(const std::string& name, std::span<const LayerProfile> profiles) {
  Json kinds = Json::array({kind_json("HEAD", profiles.first(1))});
  for (auto rest = profiles.subspan(1, profiles.size() - 2); !rest.empty();) {
    const auto end =
        std::ranges::find_if_not(rest, [&](const LayerProfile& layer) { return are_alike(rest.front(), layer); });
    kinds.push_back(kind_json("BODY", {rest.begin(), end}));
    rest = {end, rest.end()};
  }
  kinds.push_back(kind_json("TAIL", profiles.last(1)));
  return serialize({{"name", name}, {"layers_description", kinds}}, 2) + "\n";
}

}  // namespace opscope
