// Vitals: named facts about a job, printed at exit and kept in its recording. docs/vitals.md describes them.
//
//   OPSCOPE_VITAL_DEFINE(Loader);
//   OPSCOPE_VITAL(Loader, shards) << done << " of " << total;
//
// Any thread may use all of this at any time, also during static initialisation and exit.
#pragma once

#include <atomic>
#include <sstream>
#include <string>
#include <string_view>

namespace opscope {

// True during a recording, and from the first time that OPSCOPE_VITAL or TORCH_VITAL is found non-empty.
bool vitals_enabled() noexcept;

// Replaces the value. While vitals are off it does nothing and returns false, unless it is forced.
bool set_vital(std::string_view name, std::string_view attribute, std::string_view value, bool force = false);

// The lines that are printed at exit, sorted. Empty while vitals are off.
std::string read_vitals();

namespace vitals_detail {

extern std::atomic<bool> is_enabled;

void append(std::string_view name, std::string_view attribute, std::string_view text) noexcept;

// What OPSCOPE_VITAL_DEFINE makes. It holds nothing, so it does not matter when it is constructed.
struct Group {
  Group() noexcept { vitals_enabled(); }
};

// Appends all that one statement streams at once, so that threads do not interleave.
class Statement {
 public:
  Statement(const Group* /*group*/, std::string_view name, std::string_view attribute)
      : name_(name), attribute_(attribute) {}
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() { append(name_, attribute_, stream_.str()); }

  std::ostream& stream() { return stream_; }

 private:
  std::string_view name_;
  std::string_view attribute_;
  std::ostringstream stream_;
};

// Binds looser than << and tighter than ?:, and gives both arms of the conditional one type.
struct Discard {
  void operator&(std::ostream& /*stream*/) const {}
};

}  // namespace vitals_detail
}  // namespace opscope

#define OPSCOPE_VITAL_DEFINE(name) ::opscope::vitals_detail::Group opscope_vital_##name
#define OPSCOPE_VITAL_DECLARE(name) extern ::opscope::vitals_detail::Group opscope_vital_##name

// While vitals are off, the operands of << are not evaluated.
#define OPSCOPE_VITAL(name, attribute) OPSCOPE_VITAL_STREAM(opscope_vital_##name, #name, #attribute)

// The names arrive as text, because one that is also a macro would be expanded on the way.
// NOLINTBEGIN(bugprone-macro-parentheses): the operands of << follow
#define OPSCOPE_VITAL_STREAM(group, name, attribute)                    \
  !::opscope::vitals_detail::is_enabled.load(std::memory_order_relaxed) \
      ? (void)0                                                         \
      : ::opscope::vitals_detail::Discard() & ::opscope::vitals_detail::Statement(&(group), name, attribute).stream()
// NOLINTEND(bugprone-macro-parentheses)
