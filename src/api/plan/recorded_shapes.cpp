#include "api/plan/recorded_shapes.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace opscope::plan {
namespace {

constexpr double kMostStackedMatrices = 256;
constexpr TokenFigure LayerShape::* kFigures[] = {&LayerShape::other_flops, &LayerShape::saved_bytes,
                                                  &LayerShape::saved_in_fp32, &LayerShape::saved_under_autocast,
                                                  &LayerShape::traffic_bytes};

int as_int(double number) { return static_cast<int>(std::clamp(std::round(number), 0.0, 1e9)); }

void add_products(const LayerWork& work, double tokens, LayerShape& shape) {
  std::set<StorageId> inputs;
  for (const MatrixUse& use : work.products) {
    if (use.rows != tokens * use.matrices || use.matrices > kMostStackedMatrices) {
      shape.other_flops.fixed += 2 * use.rows * use.inputs * use.outputs / tokens;
      continue;
    }
    const WeightProduct product{as_int(use.inputs), as_int(use.outputs), !inputs.insert(use.input).second};
    shape.products.insert(shape.products.end(), static_cast<std::size_t>(use.matrices), product);
  }
}

void add_attention(const LayerWork& work, const TokenCount& count, LayerShape& shape) {
  for (const AttentionCall& call : work.attention) {
    if (call.batch * call.queries != count.tokens) {
      shape.other_flops.fixed += call.flops() / count.tokens;
      continue;
    }
    // Fewer keys than tokens are a window; more are another sequence's, such as an encoder's of fixed length.
    const double window =
        call.window > 0 || call.keys == count.length ? call.window : std::min(call.keys, count.length);
    shape.other_flops.fixed +=
        call.keys > count.length ? call.flops() * (1 - count.length / call.keys) / count.tokens : 0;
    shape.attention.push_back({as_int(call.heads), as_int(call.kv_heads), as_int(call.qk_dim), as_int(call.v_dim),
                               call.keys > count.length && call.window == 0 ? 0 : as_int(window), call.is_causal});
  }
}

}  // namespace

TokenCount count_tokens(std::span<const LayerWork> layers) {
  const auto first = std::ranges::find_if(layers, [](const LayerWork& layer) { return !layer.products.empty(); });
  if (first == layers.end()) return {};
  const MatrixUse& product = first->products.front();
  TokenCount count{
      .tokens = product.rows / product.matrices, .length = 1, .width = product.inputs, .numerics = product.numerics};
  // A router may work in fp32 under autocast.
  if (std::ranges::count(first->products, Numerics::kAutocast, &MatrixUse::numerics) > 0)
    count.numerics = Numerics::kAutocast;
  const std::vector<std::int64_t>& shape = first->input_shape;
  if (shape.size() > 2 && shape.front() > 0)
    count.length = std::max(1.0, count.tokens / static_cast<double>(shape.front()));
  if (shape.size() > 1 && shape[0] > 0 && shape[1] > 0) {
    double elements = 1;
    for (const std::int64_t size : shape) elements *= static_cast<double>(size);
    // A residual stream may have several copies of a token, and an image has its channels first.
    const bool ends_in_width = std::fmod(elements / static_cast<double>(shape.back()), count.tokens) == 0;
    count.width = ends_in_width ? static_cast<double>(shape.back()) : static_cast<double>(shape[1]);
  }
  // Attention tells the length also where the batch is not the first axis.
  double longest = 0;
  for (const LayerWork& layer : layers) {
    for (const AttentionCall& call : layer.attention) {
      if (call.batch * call.queries == count.tokens) longest = std::max(longest, call.queries);
    }
  }
  const bool is_an_axis = std::ranges::count(shape, static_cast<std::int64_t>(longest)) > 0;
  if (longest > 0 && (is_an_axis || longest > count.length)) count.length = longest;
  return count;
}

LayerShape shape_of(const LayerWork& work, const TokenCount& count) {
  const auto for_each_token = [&](double total) { return TokenFigure{total / count.tokens}; };
  const TokenFigure saved = for_each_token(work.saved_bytes);
  LayerShape shape{.other_flops = for_each_token(work.other_flops),
                   .saved_bytes = count.numerics == Numerics::k16Bit ? saved : for_each_token(work.saved_in_16_bits),
                   .saved_in_fp32 = count.numerics == Numerics::kFp32 ? saved : TokenFigure{},
                   .saved_under_autocast = count.numerics == Numerics::kAutocast ? saved : TokenFigure{},
                   .traffic_bytes = for_each_token(work.traffic_bytes)};
  add_products(work, count.tokens, shape);
  add_attention(work, count, shape);
  if (const ExpertUse& experts = work.experts; experts.count > 0) {
    shape.experts = {.count = as_int(experts.count),
                     .top_k = as_int(experts.top_k),
                     .inputs = as_int(experts.inputs),
                     .width = as_int(experts.width),
                     .is_gated = experts.weights > 2.5 * experts.inputs * experts.width,
                     .parameters = experts.parameters / experts.count};
  }
  return shape;
}

void add_shape(LayerShape& whole, const LayerShape& part) {
  whole.products.insert(whole.products.end(), part.products.begin(), part.products.end());
  whole.attention.insert(whole.attention.end(), part.attention.begin(), part.attention.end());
  whole.other_flops.fixed += 2 * part.experts.top_k * part.experts.parameters;
  for (const auto figure : kFigures) (whole.*figure).fixed += (part.*figure).fixed;
}

void fit_length(LayerShape& shape, double length, const LayerShape& shorter, double shorter_length) {
  for (const auto member : kFigures) {
    TokenFigure& figure = shape.*member;
    // What a sequence has once, or its first token lacks, is no trend.
    const double growth = figure.fixed - (shorter.*member).fixed;
    if (growth <= figure.fixed * (1 / shorter_length - 1 / length)) continue;
    figure.per_key = std::min(growth / (length - shorter_length), figure.fixed / length);
    figure.fixed = std::max(0.0, figure.fixed - figure.per_key * length);
  }
}

}  // namespace opscope::plan
