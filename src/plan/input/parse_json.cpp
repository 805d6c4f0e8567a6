// From the parser's events, since its own tree forgets lines and repeated keys.
#include <re2/re2.h>

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "base/strings.h"
#include "plan/format.h"
#include "plan/input/node_maker.h"

namespace opscope::plan {
namespace {

constexpr std::string_view kFloatKey = "__float__";

// Python writes Infinity and NaN, which JSON does not have.
std::string with_wrapped_floats(std::string_view text) {
  static const RE2 token(R"(("(?:[^"\\]|\\.)*"|//[^\n]*|/\*(?s:.*?)\*/)|(-?Infinity|NaN))", RE2::Latin1);
  std::string result;
  std::array<re2::StringPiece, 3> found;
  while (token.Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, found.data(), found.size())) {
    const std::string_view word(found[0].data(), found[0].size());
    const auto start = static_cast<std::size_t>(word.data() - text.data());
    result += text.substr(0, start);
    result += found[2].empty() ? std::string(word) : fmt::format(R"({{"{}": "{}"}})", kFloatKey, word);
    text.remove_prefix(start + word.size());
  }
  return result += text;
}

class JsonReader final : public nlohmann::json::json_sax_t {
 public:
  JsonReader(const std::string& text, const std::string& name)
      : text_(text),
        name_(name),
        stream_(text),
        maker_(name),
        line_(trimmed(text).find('\n') == std::string_view::npos ? 0 : 1) {}

  DocumentNode read() && {
    nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json, true, true);
    return std::move(root_);
  }

  bool null() override { return open(DocumentNode::Kind::kNull) && close(); }
  bool boolean(bool value) override { return add(fmt::format("{}", value)); }
  bool number_integer(number_integer_t value) override { return add(fmt::format("{}", value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(fmt::format("{}", value)); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(fmt::format("{}", value)); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return null(); }
  bool start_object(std::size_t /*size*/) override { return open(DocumentNode::Kind::kMap); }
  bool start_array(std::size_t /*size*/) override { return open(DocumentNode::Kind::kList); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& text) override {
    key_ = std::move(text);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    static const RE2 last_comma(R"(,\s*[}\]]$)", RE2::Latin1);
    const bool has_last_comma = RE2::PartialMatch(std::string(text_.substr(0, position)), last_comma);
    fail("{}: not valid JSON: {}{}", name_, message.substr(message.find(' ') + 1),
         has_last_comma ? "; remove the comma before that bracket" : "");
  }

 private:
  struct OpenNode {
    DocumentNode node;
    Spot spot;
  };

  // The last character read does not count: after a number, it may be the line's end.
  int line() {
    const auto read = static_cast<std::size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; line_ > 0 && counted_ + 1 < read; ++counted_) line_ += text_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  bool open(DocumentNode::Kind kind) {
    const OpenNode* const parent = open_.empty() ? nullptr : &open_.back();
    const bool has_key = parent != nullptr && parent->node.is_map();
    Spot spot = parent == nullptr ? Spot{}
                : has_key         ? parent->spot.below(key_)
                                  : parent->spot.below(parent->node.children.size());
    DocumentNode node = maker_.start(spot, line());
    node.kind = kind;
    if (has_key) node.key = key_;
    open_.push_back({std::move(node), std::move(spot)});
    return true;
  }

  bool close() {
    DocumentNode node = std::move(open_.back().node);
    open_.pop_back();
    if (node.is_map()) refuse_repeated_keys(node);
    if (node.children.size() == 1 && node.children.front().key == kFloatKey) {
      node.kind = DocumentNode::Kind::kScalar;
      node.scalar = std::exchange(node.children, {}).front().scalar;
    }
    (open_.empty() ? root_ : open_.back().node.children.emplace_back()) = std::move(node);
    return true;
  }

  bool add(std::string scalar) {
    open(DocumentNode::Kind::kScalar);
    open_.back().node.scalar = std::move(scalar);
    return close();
  }

  std::string_view text_;
  std::string_view name_;
  std::istringstream stream_;
  NodeMaker maker_;
  int line_;  // 0 in a text of one line
  std::size_t counted_ = 0;
  std::string key_;
  std::vector<OpenNode> open_;
  DocumentNode root_;
};

}  // namespace

DocumentNode parse_json(const std::string& text, const std::string& name) {
  return JsonReader(with_wrapped_floats(text), name).read();
}

std::string canonical_json(const std::string& text) {
  return nlohmann::json::parse(with_wrapped_floats(text), nullptr, true, true).dump();
}

}  // namespace opscope::plan
