// Finds what repeats, such as layers, time steps and micro-batches, and keeps only its first copy.
#include <algorithm>
#include <cctype>
#include <utility>

#include "analysis/graph/draft.h"
#include "base/hashing.h"

namespace opscope {
namespace {

bool is_digit(char character) { return std::isdigit(static_cast<unsigned char>(character)) != 0; }

// Splits off the front: a run of digits, or a run of anything else.
std::string_view take_word(std::string_view& text) {
  const auto end = std::ranges::find(text, !is_digit(text.front()), is_digit);
  const std::string_view word(text.begin(), end);
  text.remove_prefix(word.size());
  return word;
}

std::uint64_t hash_without_numbers(std::string_view text) {
  std::uint64_t hash = 0;
  while (!text.empty()) {
    const std::string_view word = take_word(text);
    hash = mix_hash(hash, is_digit(word.front()) ? 1 : hash_text(word));
  }
  return hash;
}

// "layers.0-31.mlp" for "layers.0.mlp" and "layers.31.mlp".
std::string spanning(std::string_view first, std::string_view last) {
  if (hash_without_numbers(first) != hash_without_numbers(last)) return std::string(first) + ", ...";
  std::string text;
  while (!first.empty() && !last.empty()) {
    const std::string_view word = take_word(first);
    const std::string_view other = take_word(last);
    text += word;
    if (word != other) text.append("-").append(other);
  }
  return text;
}

void join_copy(Graph& /*graph*/, GraphNode& kept, const GraphNode& copy) {
  kept.copies += copy.copies;
  kept.mark = std::max(kept.mark, copy.mark);
  if (!kept.remark) kept.remark = copy.remark;
  if (!kept.gradient || !copy.gradient) return;
  kept.gradient = {std::min(kept.gradient->low, copy.gradient->low),
                   std::max(kept.gradient->high, copy.gradient->high),
                   {kept.gradient->nonfinite.nan || copy.gradient->nonfinite.nan,
                    kept.gradient->nonfinite.inf || copy.gradient->nonfinite.inf}};
}

// An op or a group, as one of the things in its own group.
struct Item {
  GraphIndex group = 0;
  std::size_t first = 0;  // among the ops
  std::size_t end = 0;
  std::uint64_t signature = 0;
};

struct Repeat {
  std::size_t period = 1;
  std::size_t count = 1;
};

class Folder {
 public:
  explicit Folder(Graph& graph) : graph_(graph), items_(graph.groups.size()), into_(each_alone(graph)) {}

  void fold() && {
    list_items();
    fold_within(0);
    name_groups();
    fold_sources();
    for (GraphEdge& edge : graph_.edges) {
      edge.is_loop = !graph_.nodes[edge.from].is_source() && into_[edge.to] <= into_[edge.from];
    }
    merge_nodes(graph_, into_, join_copy);
  }

 private:
  // Copies agree in ops, lines and shapes, and in whether anything is wrong with them.
  std::vector<std::uint64_t> sign_nodes() const {
    std::vector<std::uint64_t> signatures(graph_.nodes.size());
    for (const GraphEdge& edge : graph_.edges) {
      const GraphNode& from = graph_.nodes[edge.from];
      const bool is_starved = from.kind == NodeKind::kParameter && !from.gradient;
      signatures[edge.to] = mix_hash(signatures[edge.to], 2 * std::uint64_t{edge.type} + (is_starved ? 1 : 0));
    }
    for (std::size_t i = 0; i < signatures.size(); ++i) {
      const GraphNode& node = graph_.nodes[i];
      const SourceFrame* const line = graph_.line(node.stack);
      const auto place = static_cast<std::uint64_t>(line == nullptr ? 0 : line - graph_.frames.data());
      const auto state = static_cast<std::uint64_t>(node.mark) * 2 + (node.is_outside ? 1 : 0);
      signatures[i] = mix_hash(mix_hash(mix_hash(signatures[i], hash_text(node.name)), place), state);
    }
    return signatures;
  }

  void list_items() {
    const auto signatures = sign_nodes();
    for (GraphIndex i = 0; i < graph_.nodes.size(); ++i) {
      if (graph_.nodes[i].is_source()) continue;
      const std::size_t position = ops_.size();
      ops_.push_back(i);
      items_[graph_.nodes[i].group].push_back({0, position, position + 1, signatures[i]});
      for (GraphIndex group = graph_.nodes[i].group; group != 0; group = graph_.groups[group].parent) {
        const GraphGroup& module = graph_.groups[group];
        auto& siblings = items_[module.parent];
        if (siblings.empty() || siblings.back().group != group) siblings.push_back({group, position});
        Item& item = siblings.back();
        item.end = position + 1;
        item.signature = mix_hash(mix_hash(item.signature, signatures[i]), items_[group].size());
        if (item.first == position) {
          item.signature =
              mix_hash(mix_hash(item.signature, hash_text(module.type)), hash_without_numbers(module.path));
        }
      }
    }
  }

  // A period is the distance to one of the next few items that are like the first.
  static Repeat longest_repeat(const std::vector<Item>& items, const std::vector<std::size_t>& next_alike,
                               std::size_t start) {
    constexpr int kPeriodsTried = 16;
    constexpr std::size_t kFewestCopiesOfOps = 4;
    Repeat best;
    std::size_t alike = next_alike[start];
    for (int tried = 0; tried < kPeriodsTried && alike < items.size(); ++tried, alike = next_alike[alike]) {
      const std::size_t period = alike - start;
      if (best.count > 1 && period % best.period == 0 && period < best.period * best.count) continue;
      std::size_t end = alike;
      while (end < items.size() && items[end].signature == items[end - period].signature) ++end;
      const std::size_t count = (end - start) / period;
      if (count < 2 || period * count <= best.period * best.count) continue;
      const auto copy = std::span(items).subspan(start, period);
      const bool has_module = std::ranges::any_of(copy, [](const Item& item) { return item.group != 0; });
      if (has_module || count >= kFewestCopiesOfOps) best = {period, count};
    }
    return best;
  }

  // It recurses as deep as modules nest.
  void fold_within(GraphIndex group) {
    const std::vector<Item>& items = items_[group];
    std::vector<std::size_t> next_alike(items.size());
    std::unordered_map<std::uint64_t, std::size_t> seen;
    for (std::size_t i = items.size(); i-- > 0;) {
      next_alike[i] = std::exchange(seen.try_emplace(items[i].signature, items.size()).first->second, i);
    }
    for (std::size_t start = 0; start < items.size();) {
      const auto [period, count] = longest_repeat(items, next_alike, start);
      const auto copy = std::span(items).subspan(start, period);
      for (const Item& item : copy) {
        if (item.group != 0) fold_within(item.group);
      }
      const std::size_t length = copy.back().end - copy.front().first;
      for (std::size_t op = copy.back().end; op < copy.front().first + length * count; ++op) {
        into_[ops_[op]] = into_[ops_[op - length]];
      }
      if (count > 1) repeats_.push_back({group, copy, count});
      start += period * count;
    }
  }

  void name_groups() {
    std::vector<GraphIndex> last_copies(graph_.groups.size());
    for (const GraphIndex op : ops_) {
      GraphIndex kept = graph_.nodes[into_[op]].group;
      for (GraphIndex own = graph_.nodes[op].group; own != kept && own != 0 && kept != 0;
           own = graph_.groups[own].parent, kept = graph_.groups[kept].parent) {
        last_copies[kept] = own;
      }
    }
    for (std::size_t i = 1; i < last_copies.size(); ++i) {
      GraphGroup& group = graph_.groups[i];
      if (last_copies[i] != 0) group.path = spanning(group.path, graph_.groups[last_copies[i]].path);
    }
    for (const auto& [parent, copy, count] : repeats_) {
      if (copy.size() == 1 && copy.front().group != 0) {
        graph_.groups[copy.front().group].repeats = count;
        continue;
      }
      const auto sequence = static_cast<GraphIndex>(graph_.groups.size());
      graph_.groups.push_back({.parent = parent, .repeats = count});
      for (const Item& item : copy) {
        (item.group != 0 ? graph_.groups[item.group].parent : graph_.nodes[ops_[item.first]].group) = sequence;
      }
    }
  }

  // A tensor that a later copy is the first to use goes onto the one that the first copy has in its place.
  void fold_sources() {
    std::map<std::pair<GraphIndex, std::size_t>, GraphIndex> places;
    std::map<GraphIndex, GraphIndex> last_copies;
    std::vector<bool> is_placed(graph_.nodes.size());
    std::vector<std::size_t> inputs_seen(graph_.nodes.size());
    for (const GraphEdge& edge : graph_.edges) {
      const std::size_t input = inputs_seen[edge.to]++;
      GraphNode& source = graph_.nodes[edge.from];
      if (!source.is_source()) continue;
      const GraphIndex first = places.try_emplace({into_[edge.to], input}, into_[edge.from]).first->second;
      if (is_placed[edge.from]) continue;
      is_placed[edge.from] = true;
      if (source.group != 0) source.group = graph_.nodes[into_[edge.to]].group;
      if (first == edge.from || graph_.nodes[first].kind != source.kind) continue;
      into_[edge.from] = first;
      last_copies[first] = edge.from;
    }
    for (const auto& [first, last] : last_copies) {
      graph_.nodes[first].name = spanning(graph_.nodes[first].name, graph_.nodes[last].name);
    }
  }

  struct FoundRepeat {
    GraphIndex parent;
    std::span<const Item> copy;
    std::size_t count;
  };

  Graph& graph_;
  std::vector<GraphIndex> ops_;
  std::vector<std::vector<Item>> items_;  // of each group
  std::vector<FoundRepeat> repeats_;
  std::vector<GraphIndex> into_;
};

}  // namespace

void fold_repeats(Graph& graph) {
  Folder(graph).fold();
  drop_empty_groups(graph);
}

}  // namespace opscope
