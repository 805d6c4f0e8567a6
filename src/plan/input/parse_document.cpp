#include <re2/re2.h>
#include <toml++/toml.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <unordered_set>

#include "base/strings.h"
#include "plan/format.h"
#include "plan/input/built_in.h"
#include "plan/input/node_maker.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

class Converter {
 public:
  explicit Converter(std::string file) : maker_(std::move(file)) {}

  DocumentNode convert(const YAML::Node& yaml, const Spot& spot) {
    DocumentNode node = maker_.start(spot, yaml.Mark().line + 1);
    if (yaml.IsMap()) {
      node.kind = DocumentNode::Kind::kMap;
      for (const auto& entry : yaml) add_entry(node, entry.first.Scalar(), entry.second, spot);
      refuse_repeated_keys(node);
      merge_anchors(node);
    } else if (yaml.IsSequence()) {
      add_items(node, yaml, spot);
    } else if (yaml.IsScalar() && yaml.Scalar() != "None") {
      set(node, yaml.Scalar());
    }
    return node;
  }

  DocumentNode convert(const toml::node& value, const Spot& spot) {
    DocumentNode node = maker_.start(spot, static_cast<int>(value.source().begin.line));
    if (const toml::table* const table = value.as_table()) {
      node.kind = DocumentNode::Kind::kMap;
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
  static void set(DocumentNode& node, std::string text) {
    node.kind = DocumentNode::Kind::kScalar;
    node.scalar = std::move(text);
  }

  template <class Value>
  void add_entry(DocumentNode& node, const std::string& key, const Value& value, const Spot& spot) {
    node.children.push_back(convert(value, spot.below(key)));
    node.children.back().key = key;
  }

  template <class List>
  void add_items(DocumentNode& node, const List& items, const Spot& spot) {
    node.kind = DocumentNode::Kind::kList;
    for (const auto& item : items) node.children.push_back(convert(item, spot.below(node.children.size())));
  }

  // `<<: *anchor`, which yaml-cpp leaves as it is.
  static void merge_anchors(DocumentNode& node) {
    const auto found = std::ranges::find(node.children, "<<", &DocumentNode::key);
    if (found == node.children.end()) return;
    const std::vector<DocumentNode> sources = found->is_list() ? found->children : std::vector<DocumentNode>{*found};
    node.children.erase(found);
    std::unordered_set<std::string> keys;
    for (const DocumentNode& own : node.children) keys.insert(own.key);
    for (const DocumentNode& source : sources) {
      for (const DocumentNode& entry : source.entries()) {
        if (keys.insert(entry.key).second) node.children.push_back(entry);
      }
    }
  }

  NodeMaker maker_;
};

// toml++ bounds the depth of brackets, but not that of a dotted key, on which it overflows the stack.
toml::table parse_toml(const std::string& text, const std::string& name) {
  static const RE2 deep_key(R"((?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){32})", RE2::Latin1);
  if (RE2::PartialMatch(text, deep_key)) fail("{} is nested too deeply", name);
  return toml::parse(text);
}

}  // namespace

DocumentNode parse_document(const std::string& text, const std::string& name) {
  const std::string lower = lowered(name);
  const bool is_yaml = lower.ends_with(".yaml") || lower.ends_with(".yml");
  Converter converter(name);
  try {
    if (lower.ends_with(".toml")) return converter.convert(parse_toml(text, name), {});
    if (lower.ends_with(".json") || (!is_yaml && trimmed(text).starts_with('{'))) {
      return parse_json(text, name);
    }
    return converter.convert(YAML::Load(text), {});
  } catch (const toml::parse_error& error) {
    fail("{}:{}: not valid TOML: {}", name, error.source().begin.line, error.description());
  } catch (const YAML::Exception& error) {
    fail("{}:{}: not valid YAML: {}{}", name, error.mark.line + 1, error.msg,
         contains(text, "\n\t") ? "; the file is indented with tabs, and YAML takes only spaces" : "");
  }
}

DocumentNode read_document(const std::string& source) {
  return is_json_text(source) ? parse_document(source, "the given dictionary")
                              : parse_document(read_text(source), source);
}

DocumentNode built_in_document(const std::string& path) {
  const auto file = std::ranges::find(built_in_files(), path, &EmbeddedFile::path);
  if (file == built_in_files().end()) fail("there is no built-in file {}", path);
  return parse_document(std::string(file->text), path);
}

}  // namespace opscope::plan
