#include "api/plan/recorded_pass.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/utf8.h"

namespace opscope::plan {
namespace {

using Works = std::span<const LayerWork>;

std::vector<LayerWork> works_of(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes,
                                const Twins& twins) {
  std::vector<LayerWork> works = measure_layers(trace, pass, sizes);
  for (LayerWork& work : works) {
    const auto twin = twins.find(work.path);
    const auto ran = twin == twins.end() ? works.end() : std::ranges::find(works, twin->second, &LayerWork::path);
    if (ran == works.end()) continue;
    LayerWork copy = *ran;
    copy.path = work.path;
    copy.parameters = work.parameters;
    work = std::move(copy);
  }
  return works;
}

double multiplications_in(Works works) {
  double total = 0;
  for (const LayerWork& work : works) {
    for (const MatrixUse& use : work.products) total += use.rows * use.inputs * use.outputs;
    if (!work.products.empty()) total += work.products.front().rows * work.experts.top_k * work.experts.weights;
  }
  return total;
}

// Each list's layers, without an embedding, a norm or an output layer that a Sequential has at its ends.
std::vector<Works> lists_in(Works works) {
  const auto is_block = [](const LayerWork& work) { return work.products.size() > 1 || work.experts.count > 0; };
  std::vector<Works> lists;
  for (auto first = works.begin(); first != works.end();) {
    const auto end = std::find_if(first, works.end(), [&](const LayerWork& work) { return work.list != first->list; });
    Works list(first, end);
    first = end;
    if (list.front().list.empty() || multiplications_in(list) == 0) continue;
    const bool has_blocks = std::ranges::any_of(list, is_block);
    const auto is_layer = [&](const LayerWork& work) { return has_blocks ? is_block(work) : !work.products.empty(); };
    while (!is_layer(list.front())) list = list.subspan(1);
    while (!is_layer(list.back())) list = list.first(list.size() - 1);
    lists.push_back(list);
  }
  return lists;
}

Tower tower_of(Works works, const TokenCount& count, double tokens) {
  Tower tower{.tokens = static_cast<int>(std::max(1.0, std::round(tokens)))};
  for (const LayerWork& work : works) {
    add_shape(tower.whole, shape_of(work, count));
    tower.layers += int{!work.path.empty()};
  }
  return tower;
}

class PassReader {
 public:
  PassReader(std::vector<LayerWork> works, const ParameterSizes& sizes) : works_(std::move(works)), unowned_(sizes) {}

  PassDescription run() && {
    std::vector<Works> lists = lists_in(works_);
    double largest = 0;
    for (const Works list : lists) largest = std::max(largest, multiplications_in(list));
    // A head or a projector of a few small layers is no list of layers.
    std::erase_if(lists, [&](Works list) { return multiplications_in(list) < largest / 50 && !attends(list); });
    if (largest < multiplications_in(works_) / 1000 || lists.empty()) lists = {as_one_layer()};
    // Towers and encoders feed the last list, unless that is only a small head.
    while (lists.size() > 1 && !attends(lists.back()) && multiplications_in(lists.back()) < largest / 5)
      lists.pop_back();
    result_.count = count_tokens(lists.back());
    if (result_.count.tokens == 0) throw Error("its forward pass has no product with a weight");

    const LayerWork* next = works_.data();
    for (const Works list : lists) {
      result_.model.head_parameters += take_parameters({next, list.data()});
      add_list(list);
      next = list.data() + list.size();
    }
    add_tail({next, works_.data() + works_.size()});
    result_.model.hidden = static_cast<int>(result_.count.width);
    return std::move(result_);
  }

 private:
  static bool attends(Works list) {
    return std::ranges::any_of(list, [](const LayerWork& work) { return !work.attention.empty(); });
  }

  Works as_one_layer() {
    LayerWork whole;
    for (const LayerWork& work : works_) {
      whole.products.insert(whole.products.end(), work.products.begin(), work.products.end());
      whole.attention.insert(whole.attention.end(), work.attention.begin(), work.attention.end());
      whole.parameters.insert(whole.parameters.end(), work.parameters.begin(), work.parameters.end());
      whole.unknown_ops.insert(work.unknown_ops.begin(), work.unknown_ops.end());
      if (whole.input_shape.empty()) whole.input_shape = work.input_shape;
      if (work.experts.count > 0) whole.experts = work.experts;
      for (const auto figure :
           {&LayerWork::other_flops, &LayerWork::saved_bytes, &LayerWork::saved_in_16_bits, &LayerWork::traffic_bytes})
        whole.*figure += work.*figure;
    }
    works_ = {std::move(whole)};
    result_.model.notes.emplace_back(
        "it has no numbered layers, as in a ModuleList, so it is priced as one layer, which a pipeline or "
        "recomputation cannot divide");
    return works_;
  }

  // Those that these parts are the first to read, and any others within their modules.
  double take_parameters(Works works) {
    double total = 0;
    for (const LayerWork& work : works) {
      for (const std::string& name : work.parameters) {
        if (const auto taken = unowned_.extract(name)) total += taken.mapped();
      }
      if (work.path.empty()) continue;
      total += parameters_within(unowned_, work.path);
      unowned_.erase(unowned_.lower_bound(work.path + "."), unowned_.lower_bound(work.path + "/"));
    }
    return total;
  }

  void add_list(Works list) {
    const TokenCount count = count_tokens(list);
    const std::string name = valid_utf8(list.front().list);
    if (count.tokens != result_.count.tokens || (attends(list) && count.width != result_.count.width)) {
      Tower tower = tower_of(list, count, count.tokens * result_.count.length / result_.count.tokens);
      tower.whole.name = name;
      tower.whole.parameters = take_parameters(list);
      result_.model.towers.push_back(std::move(tower));
      return;
    }
    for (const LayerWork& work : list) add_layer(work);
  }

  void add_layer(const LayerWork& work) {
    LayerShape shape = shape_of(work, result_.count);
    shape.name = work.path.empty() ? "the model" : valid_utf8(work.path);
    const double parameters = take_parameters({&work, 1});
    // A layer that is called again has none of its own.
    if (parameters < work.experts.parameters) shape.experts.parameters = 0;
    shape.parameters = parameters - shape.experts.count * shape.experts.parameters;
    result_.model.order.push_back(static_cast<int>(result_.model.kinds.size()));
    result_.model.kinds.push_back(std::move(shape));
    result_.experts_run_whole += work.experts.runs_all_rows ? 1 : 0;
    result_.has_unread_mask |= std::ranges::any_of(work.attention, &AttentionCall::has_unread_mask);
    result_.model.keeps_scores |= std::ranges::any_of(work.attention, &AttentionCall::keeps_scores);
    result_.unknown_ops.insert(work.unknown_ops.begin(), work.unknown_ops.end());
  }

  // A loss may take the logits in pieces, or leave out the last token.
  void add_tail(Works tail) {
    std::map<std::string, double> rows;
    const MatrixUse* output = nullptr;
    for (const LayerWork& work : tail) {
      for (const MatrixUse& use : work.products) {
        rows[use.parameter] += use.rows;
        if (rows[use.parameter] > result_.count.tokens / 2) output = &use;
      }
    }
    if (output != nullptr) {
      result_.model.vocab = static_cast<int>(output->outputs);
      result_.model.output_width = static_cast<int>(output->inputs);
      result_.model.is_tied = !unowned_.contains(output->parameter);
    }
    result_.model.tail_parameters = take_parameters(tail);
  }

  std::vector<LayerWork> works_;
  ParameterSizes unowned_;
  PassDescription result_;
};

}  // namespace

PassDescription describe_pass(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes,
                              const Twins& twins) {
  return PassReader(works_of(trace, pass, sizes, twins), sizes).run();
}

Tower describe_tower(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes, const Twins& twins) {
  const std::vector<LayerWork> works = works_of(trace, pass, sizes, twins);
  const std::vector<Works> lists = lists_in(works);
  const TokenCount count = count_tokens(lists.empty() ? Works(works) : std::ranges::max(lists, {}, multiplications_in));
  return count.tokens == 0 ? Tower{} : tower_of(works, count, count.tokens);
}

}  // namespace opscope::plan
