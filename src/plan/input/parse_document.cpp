#include <toml++/toml.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "plan/format.h"
#include "plan/input/node.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

// YAML's aliases can nest without end, and multiply.
constexpr int kDeepest = 64;
constexpr int kMostNodes = 1'000'000;

struct Spot {
  std::string path;
  int depth = 0;

  Spot below(std::string_view key) const {
    return {fmt::format("{}{}{}", path, path.empty() ? "" : ".", key), depth + 1};
  }
  Spot below(std::size_t index) const { return {fmt::format("{}[{}]", path, index), depth + 1}; }
};

class Converter {
 public:
  explicit Converter(std::string file) : file_(std::move(file)) {}

  Node convert(const nlohmann::ordered_json& json, const Spot& spot) {
    Node node = start(spot, 0);
    if (json.is_object()) {
      node.kind = Node::Kind::kMap;
      for (auto entry = json.begin(); entry != json.end(); ++entry) add_entry(node, entry.key(), *entry, spot);
    } else if (json.is_array()) {
      add_items(node, json, spot);
    } else if (json.is_string()) {
      set(node, json.get<std::string>());
    } else if (json.is_boolean()) {
      set(node, fmt::format("{}", json.get<bool>()));
    } else if (json.is_number()) {
      set(node, fmt::format("{}", json.get<double>()));
    }
    return node;
  }

  Node convert(const YAML::Node& yaml, const Spot& spot) {
    Node node = start(spot, spot.depth == 0 ? 0 : yaml.Mark().line + 1);
    if (yaml.IsMap()) {
      node.kind = Node::Kind::kMap;
      for (const auto& entry : yaml) add_entry(node, entry.first.Scalar(), entry.second, spot);
      merge_anchors(node);
    } else if (yaml.IsSequence()) {
      add_items(node, yaml, spot);
    } else if (yaml.IsScalar() && yaml.Scalar() != "None") {
      set(node, yaml.Scalar());
    }
    return node;
  }

  Node convert(const toml::node& value, const Spot& spot) {
    Node node = start(spot, spot.depth == 0 ? 0 : static_cast<int>(value.source().begin.line));
    if (const toml::table* const table = value.as_table()) {
      node.kind = Node::Kind::kMap;
      for (const auto& [key, child] : *table) add_entry(node, std::string(key.str()), child, spot);
    } else if (const toml::array* const array = value.as_array()) {
      add_items(node, *array, spot);
    } else if (value.is_boolean()) {
      set(node, fmt::format("{}", value.value_or(false)));
    } else {
      set(node, value.is_number() ? fmt::format("{}", value.value_or(0.0)) : value.value_or(std::string()));
    }
    return node;
  }

 private:
  Node start(const Spot& spot, int line) {
    if (spot.depth > kDeepest || ++nodes_ > kMostNodes) fail("{} is nested too deeply or is too large", file_);
    return {.place = file_ + (line > 0 ? fmt::format(":{}", line) : "") + (spot.path.empty() ? "" : ": " + spot.path)};
  }

  static void set(Node& node, std::string text) {
    node.kind = Node::Kind::kScalar;
    node.scalar = std::move(text);
  }

  template <class Value>
  void add_entry(Node& node, const std::string& key, const Value& value, const Spot& spot) {
    Node child = convert(value, spot.below(key));
    child.key = key;
    const auto earlier = std::ranges::find(node.children, key, &Node::key);
    if (earlier != node.children.end() && earlier->scalar != child.scalar) child.refuse("the key is given twice");
    node.children.push_back(std::move(child));
  }

  template <class List>
  void add_items(Node& node, const List& items, const Spot& spot) {
    node.kind = Node::Kind::kList;
    for (const auto& item : items) node.children.push_back(convert(item, spot.below(node.children.size())));
  }

  // `<<: *anchor`, which yaml-cpp leaves as it is.
  static void merge_anchors(Node& node) {
    const auto found = std::ranges::find(node.children, "<<", &Node::key);
    if (found == node.children.end()) return;
    const std::vector<Node> sources = found->is_list() ? found->children : std::vector<Node>{*found};
    node.children.erase(found);
    for (const Node& source : sources) {
      for (const Node& entry : source.entries()) {
        if (std::ranges::count(node.children, entry.key, &Node::key) == 0) node.children.push_back(entry);
      }
    }
  }

  std::string file_;
  int nodes_ = 0;
};

}  // namespace

Node parse_document(const std::string& text, const std::string& name) {
  const std::string lower = lowered(name);
  const bool is_yaml = lower.ends_with(".yaml") || lower.ends_with(".yml");
  Converter converter(name);
  try {
    if (lower.ends_with(".toml")) return converter.convert(toml::parse(text), {});
    if (lower.ends_with(".json") || (!is_yaml && trimmed(text).starts_with('{'))) {
      return converter.convert(nlohmann::ordered_json::parse(text, nullptr, true, true), {});
    }
    return converter.convert(YAML::Load(text), {});
  } catch (const toml::parse_error& error) {
    fail("{}:{}: not valid TOML: {}", name, error.source().begin.line, error.description());
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    fail("{}: not valid JSON: {}", name, message.substr(message.find(' ') + 1));
  } catch (const YAML::Exception& error) {
    fail("{}:{}: not valid YAML: {}", name, error.mark.line + 1, error.msg);
  }
}

Node read_document(const std::string& source) {
  return is_json_text(source) ? parse_document(source, "the given dictionary")
                              : parse_document(read_text(source), source);
}

}  // namespace opscope::plan
