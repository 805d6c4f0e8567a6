#include "ops/op_meaning.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "base/selection.h"
#include "base/strings.h"
#include "ops/made_up_ops.h"
#include "ops/op_table.h"

namespace opscope {
namespace {

constexpr std::string_view kAten = "aten::";

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

bool is_in_family(std::string_view name, std::string_view family) {
  const bool has_any_start = family.starts_with('*');
  const bool has_any_end = family.ends_with('*');
  family.remove_prefix(has_any_start ? 1 : 0);
  family.remove_suffix(has_any_end ? 1 : 0);
  if (has_any_start && has_any_end) return contains(name, family);
  return has_any_start ? name.ends_with(family) : name.starts_with(family);
}

void add_row(OpMeaning& meaning, const OpMeaning& row) {
  const auto fill = [&](auto OpMeaning::* field) {
    if (meaning.*field == OpMeaning{}.*field) meaning.*field = row.*field;
  };
  fill(&OpMeaning::name);
  fill(&OpMeaning::role);
  fill(&OpMeaning::singularity);
  fill(&OpMeaning::autocast);
  fill(&OpMeaning::bias_input);
  fill(&OpMeaning::opaque_slots);
  meaning.traits |= row.traits;
}

// One column of the table, by name.
class OpIndex {
 public:
  explicit OpIndex(std::string_view OpRow::* column) {
    for (const OpRow& row : op_table()) {
      for (const std::string_view name : words_of(row.*column)) {
        if (contains(name, "*")) {
          families_.emplace_back(name, &row.meaning);
        } else {
          add_row(names_[name], row.meaning);
        }
      }
    }
  }

  void add_named(OpMeaning& meaning, std::string_view name) const {
    if (const auto found = names_.find(name); found != names_.end()) add_row(meaning, found->second);
  }

  // A library's op belongs to no family of ATen's, since its name says nothing of what it does.
  void add_families(OpMeaning& meaning, std::string_view name) const {
    const bool is_of_library = contains(name, "::");
    for (const auto& [family, row] : families_) {
      if (is_of_library == contains(family, "::") && is_in_family(name, family)) add_row(meaning, *row);
    }
  }

 private:
  std::unordered_map<std::string_view, OpMeaning> names_;
  std::vector<std::pair<std::string_view, const OpMeaning*>> families_;
};

const OpIndex& torch_index() {
  static const OpIndex index(&OpRow::names);
  return index;
}

std::string_view without_suffix(std::string_view name, std::string_view suffix) {
  return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

OpMeaning meaning_of_library_op(std::string_view qualified_name) {
  const std::string_view name = without_suffix(listed_op_name(qualified_name), "_");
  OpMeaning meaning;
  torch_index().add_named(meaning, name);
  torch_index().add_families(meaning, name);
  // Nothing is known of what it does to an error.
  if (!meaning.is_compiled()) meaning.traits |= kAmplifies;
  if (meaning.name.empty()) meaning.name = without_suffix(short_op_name(qualified_name), "_");
  return meaning;
}

}  // namespace

bool OpMeaning::is_opaque(std::string_view slot) const {
  return !opaque_slots.empty() && std::ranges::count(words_of(opaque_slots), slot) != 0;
}

OpMeaning meaning_of(std::string_view qualified_name) {
  if (!qualified_name.starts_with(kAten)) return meaning_of_library_op(qualified_name);
  constexpr std::string_view kForEach = "_foreach_";
  std::string_view name = short_op_name(qualified_name);
  OpMeaning meaning;
  if (name.starts_with(kForEach)) {
    name.remove_prefix(kForEach.size());
    meaning.traits = kPairsItems;
  }
  if (name.ends_with('_')) meaning.traits |= kInPlace;
  name = without_suffix(name, "_");

  if (contains(qualified_name, ".")) torch_index().add_named(meaning, qualified_name.substr(kAten.size()));
  torch_index().add_named(meaning, name);
  if (!meaning.name.empty()) name = meaning.name;
  torch_index().add_families(meaning, name);
  meaning.name = name;
  // Autocast leaves these forms alone.
  if (meaning.has(kPairsItems)) meaning.autocast = AutocastRule::kPromotes;
  if (meaning.has(kInPlace)) meaning.autocast = AutocastRule::kFollowsFirst;
  return meaning;
}

OpMeaning meaning_of_kernel(std::string_view qualified_name) {
  return {.name = qualified_name,
          .role = qualified_name == kGraphReplayOp ? OpRole::kGraphReplay : OpRole::kKernel,
          .traits = kAmplifies};
}

OpMeaning meaning_of_foreign(std::string_view name) {
  static const OpIndex index(&OpRow::foreign_names);
  name = short_op_name(name);
  while (name.starts_with('_')) name.remove_prefix(1);
  while (name.ends_with('_')) name.remove_suffix(1);
  const std::string_view forward_name = without_suffix(name, "_grad");
  OpMeaning meaning{.name = name, .traits = forward_name != name ? kGradientOf : 0U};
  index.add_named(meaning, forward_name);
  index.add_families(meaning, forward_name);
  torch_index().add_named(meaning, forward_name);
  return meaning;
}

std::string_view listed_op_name(std::string_view qualified_name) {
  return qualified_name.starts_with(kAten) ? short_op_name(qualified_name)
                                           : qualified_name.substr(0, qualified_name.find('.'));
}

}  // namespace opscope
