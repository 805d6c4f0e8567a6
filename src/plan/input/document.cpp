#include "plan/input/document.h"

#include <algorithm>

#include "base/strings.h"
#include "base/suggest.h"
#include "plan/format.h"
#include "plan/input/text.h"

namespace opscope::plan {
namespace {

// Whether the words differ in case, or in one spot of up to two letters. A first letter tells tp_degree from cp_degree.
bool is_slip(std::string_view written, std::string_view key) {
  const std::string clean = replaced(lowered(trimmed(written)), "-", "_");
  std::string_view word = clean;
  if (word == key) return true;
  if (key.size() < 6 || !word.starts_with(key.front())) return false;
  for (; !word.empty() && key.starts_with(word.front()); word.remove_prefix(1)) key.remove_prefix(1);
  for (; !word.empty() && key.ends_with(word.back()); word.remove_suffix(1)) key.remove_suffix(1);
  return word.size() <= 2 && key.size() <= 2;
}

}  // namespace

const DocumentNode* DocumentNode::find(Keys keys) const {
  bool is_named = false;
  for (const std::string_view wanted : keys) {
    for (const DocumentNode& child : entries()) {
      if (child.key != wanted) continue;
      if (child.kind != Kind::kNull) return &child;
      is_named = true;
    }
  }
  if (is_named) return nullptr;
  for (const std::string_view wanted : keys) {
    for (const DocumentNode& child : children) {
      if (is_slip(child.key, wanted)) child.refuse(fmt::format("unknown key; did you mean '{}'?", wanted));
    }
  }
  return nullptr;
}

const DocumentNode& DocumentNode::at(Keys keys) const {
  const DocumentNode* const found = find(keys);
  if (found == nullptr) refuse(fmt::format("'{}' is missing", *keys.begin()));
  return *found;
}

const DocumentNode& DocumentNode::section(std::string_view name) const {
  static const DocumentNode empty{.kind = Kind::kMap};
  const DocumentNode* const found = find({name});
  return found != nullptr ? *found : empty;
}

void DocumentNode::allow_only(std::span<const std::string_view> keys) const {
  for (const DocumentNode& child : entries()) {
    if (std::ranges::find(keys, child.key) == keys.end()) child.refuse("unknown key; " + suggest(child.key, keys));
  }
}

const std::string& DocumentNode::text() const {
  if (kind != Kind::kScalar) refuse("expected a single value");
  return scalar;
}

double DocumentNode::number() const {
  const std::optional<double> value = to_number(text());
  if (!value || *value < 0 || *value > 1e18) fail("{} takes a number from 0 up, not '{}'", place, scalar);
  return *value;
}

double DocumentNode::megabytes() const { return to_number(text()) ? number() : parse_memory(text(), place) / kMiB; }

int DocumentNode::integer(int least) const { return parse_integer(text(), place, least); }

bool DocumentNode::boolean() const { return parse_switch(text(), place); }

const std::vector<DocumentNode>& DocumentNode::list() const {
  if (!is_list()) refuse("expected a list");
  return children;
}

const std::vector<DocumentNode>& DocumentNode::entries() const {
  if (!is_map()) refuse("expected keys with values");
  return children;
}

int DocumentNode::integer_or(Keys keys, int otherwise) const {
  const DocumentNode* const found = find(keys);
  return found != nullptr ? found->integer() : otherwise;
}

double DocumentNode::number_or(Keys keys, double otherwise) const {
  const DocumentNode* const found = find(keys);
  return found != nullptr ? found->number() : otherwise;
}

bool DocumentNode::boolean_or(Keys keys, bool otherwise) const {
  const DocumentNode* const found = find(keys);
  return found != nullptr ? found->boolean() : otherwise;
}

std::string DocumentNode::text_or(Keys keys, std::string_view otherwise) const {
  const DocumentNode* const found = find(keys);
  return found != nullptr ? found->text() : std::string(otherwise);
}

void DocumentNode::refuse(std::string_view cause) const { fail("{}: {}", place, cause); }

}  // namespace opscope::plan
