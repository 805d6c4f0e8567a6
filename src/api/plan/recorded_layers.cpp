#include "api/plan/recorded_layers.h"

#include <algorithm>
#include <span>

#include "analysis/layers/layer_profile.h"
#include "api/runs.h"
#include "base/error.h"
#include "base/utf8.h"
#include "plan/format.h"

namespace opscope::plan {
namespace {

double megabytes(std::uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

double median(std::span<const LayerProfile> layers, double LayerProfile::* member) {
  std::vector<double> times(layers.size());
  std::ranges::transform(layers, times.begin(), member);
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

bool are_alike(const LayerProfile& a, const LayerProfile& b) {
  const auto is_near = [](std::uint64_t x, std::uint64_t y) { return std::max(x, y) - std::min(x, y) <= x / 10; };
  return a.lasting_bytes == b.lasting_bytes && is_near(a.activation_bytes, b.activation_bytes);
}

DescribedKind kind_of(DescribedKind::Place place, std::span<const LayerProfile> layers) {
  const LayerProfile& last = layers.back();
  DescribedKind kind{.name = valid_utf8(layers.size() == 1 ? last.name : layers.front().name + " to " + last.name),
                     .place = place,
                     .count = static_cast<int>(layers.size()),
                     .lasting_memory = megabytes(last.lasting_bytes),
                     .forward = median(layers, &LayerProfile::forward_ms)};
  const double backward = median(layers, &LayerProfile::backward_ms);
  kind.backward[kNone] = backward;
  kind.activations[kNone] = megabytes(std::ranges::max(layers, {}, &LayerProfile::activation_bytes).activation_bytes);
  if (place == DescribedKind::Place::kBody) {
    kind.backward[kFull] = kind.forward + backward;
    kind.activations[kFull] = megabytes(last.output_bytes);
  }
  return kind;
}

// Neighbours that take the same memory become one kind, with their median times.
std::vector<DescribedKind> kinds_of(std::span<const LayerProfile> profiles) {
  auto rest = profiles.subspan(1, profiles.size() - 2);
  if (std::ssize(rest) > kMostDescribedLayers) fail("there can be at most {} layers", kMostDescribedLayers);
  std::vector<DescribedKind> kinds{kind_of(DescribedKind::Place::kHead, profiles.first(1))};
  while (!rest.empty()) {
    const auto end =
        std::ranges::find_if_not(rest, [&](const LayerProfile& layer) { return are_alike(rest.front(), layer); });
    kinds.push_back(kind_of(DescribedKind::Place::kBody, {rest.begin(), end}));
    rest = {end, rest.end()};
  }
  kinds.push_back(kind_of(DescribedKind::Place::kTail, profiles.last(1)));
  return kinds;
}

}  // namespace

std::optional<LayerDescription> recorded_layers(const std::string& path) {
  refuse_watched(path);
  if (run_bytes(path) == 0) return std::nullopt;
  const Trace trace = open_run(path).front().read({});
  try {
    return LayerDescription{valid_utf8(path), kinds_of(profile_layers(trace))};
  } catch (const Error& error) {
    throw Error("cannot take layers from " + path + ": " + error.what());
  }
}

}  // namespace opscope::plan
