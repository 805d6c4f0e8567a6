#include "vitals/registry.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/held_file.h"
#include "base/log.h"
#include "base/run_variable.h"
#include "opscope/vitals.h"

namespace opscope {

constinit std::atomic<bool> vitals_detail::is_enabled = false;

namespace {

struct Entry {
  std::string value;
  bool is_built_in = false;
};

struct Registry {
  std::mutex mutex;
  std::map<std::string, Entry, std::less<>> entries;
  VitalsListener listener;
  bool prints_at_exit = false;
  int recordings = 0;

  void update_switch() const { vitals_detail::is_enabled = prints_at_exit || recordings > 0; }

  void tell(std::string_view key, std::string_view text, bool appends) {
    try {
      if (listener) listener(key, text, appends);
    } catch (const std::exception& error) {
      listener = nullptr;
      warn(std::string("vitals are no longer stored: ") + error.what());
    }
  }
};

// Never destroyed, since other objects' destructors may set vitals.
Registry*& registry() {
  static Registry* instance = [] {
    // The child's copy may be locked for good, and its vitals and their file are the parent's.
    pthread_atfork(nullptr, nullptr, [] {
      registry() = new Registry{.prints_at_exit = registry()->prints_at_exit};
      registry()->update_switch();
    });
    return new Registry;
  }();
  return instance;
}

bool is_set(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

std::string key_of(std::string_view name, std::string_view attribute) {
  return std::string(name).append(".").append(attribute);
}

void replace(std::string_view key, std::string_view value, bool is_built_in) {
  Registry& vitals = *registry();
  const std::lock_guard lock(vitals.mutex);
  auto entry = vitals.entries.find(key);
  if (entry != vitals.entries.end() && entry->second.value == value) return;
  if (entry == vitals.entries.end()) entry = vitals.entries.emplace(key, Entry{}).first;
  entry->second.value = value;
  entry->second.is_built_in = is_built_in;
  vitals.tell(key, value, false);
}

// A line break would make one vital look like two.
void append_on_one_line(std::string& lines, std::string_view text) {
  for (const char character : text) {
    if (character == '\n' || character == '\r') {
      lines += character == '\n' ? "\\n" : "\\r";
    } else {
      lines += character;
    }
  }
}

std::string lines_of(const Registry& vitals) {
  std::string lines;
  for (const auto& [key, entry] : vitals.entries) {
    append_on_one_line(lines.append("[TORCH_VITAL] "), key);
    append_on_one_line(lines.append("\t\t "), entry.value);
    lines += '\n';
  }
  return lines;
}

// A library's own constructors and destructors run before and after those of all that links to it.
[[gnu::constructor]] void read_environment() {
  vitals_enabled();
  // Under `opscope run`, what is set before the recording starts belongs in it too.
  if (is_set(kRunVariable)) begin_recording_vitals();
}

[[gnu::destructor]] void print_at_exit() {
  Registry& vitals = *registry();
  const std::lock_guard lock(vitals.mutex);
  if (!vitals.prints_at_exit || !is_standard_stream(STDOUT_FILENO)) return;
  const std::string lines = lines_of(vitals);
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

bool vitals_enabled() noexcept {
  Registry& vitals = *registry();
  const std::lock_guard lock(vitals.mutex);
  vitals.prints_at_exit = vitals.prints_at_exit || is_set("OPSCOPE_VITAL") || is_set("TORCH_VITAL");
  vitals.update_switch();
  return vitals_detail::is_enabled;
}

bool set_vital(std::string_view name, std::string_view attribute, std::string_view value, bool force) {
  if (!vitals_enabled() && !force) return false;
  replace(key_of(name, attribute), value, false);
  return true;
}

std::string read_vitals() {
  if (!vitals_enabled()) return {};
  const std::lock_guard lock(registry()->mutex);
  return lines_of(*registry());
}

void vitals_detail::append(std::string_view name, std::string_view attribute, std::string_view text) noexcept {
  try {
    const std::string key = key_of(name, attribute);
    Registry& vitals = *registry();
    const std::lock_guard lock(vitals.mutex);
    vitals.entries[key].value.append(text);
    vitals.tell(key, text, true);
  } catch (const std::bad_alloc&) {
    warn("a vital was lost for lack of memory");
  }
}

void begin_recording_vitals() {
  Registry& vitals = *registry();
  const std::lock_guard lock(vitals.mutex);
  std::erase_if(vitals.entries, [](const auto& entry) { return entry.second.is_built_in; });
  ++vitals.recordings;
  vitals.update_switch();
}

void end_recording_vitals() {
  Registry& vitals = *registry();
  const std::lock_guard lock(vitals.mutex);
  --vitals.recordings;
  vitals.update_switch();
}

void set_built_in_vital(std::string_view key, std::string_view value) { replace(key, value, true); }

void listen_to_vitals(VitalsListener listener) {
  Registry& vitals = *registry();
  const std::lock_guard lock(vitals.mutex);
  vitals.listener = std::move(listener);
  for (const auto& [key, entry] : vitals.entries) vitals.tell(key, entry.value, false);
}

}  // namespace opscope
