#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/sandbox.h"

namespace opscope {

// Both are absolute, and have no link before their end.
struct Place {
  std::string seen;          // by the program
  std::string actual;        // on the disk
  bool is_diverted = false;  // so the kernel would not get there by the program's own path
};

// Nothing if there is no such file.
std::optional<struct stat> link_status(const std::string& path);

// The file tree as the program sees it: the real one, with some paths diverted. A new or changed file is diverted to
// the scratch folder, a renamed one to its old name, and a deleted one to nothing. Methods throw Refusal.
class Overlay {
 public:
  explicit Overlay(const SandboxRules& rules);
  Overlay(const Overlay&) = delete;
  Overlay& operator=(const Overlay&) = delete;
  ~Overlay();

  bool is_empty() const { return diverted_.empty(); }
  const std::string& scratch() const { return scratch_; }

  // `start` is the actual folder at which a relative path begins.
  Place resolve(pid_t process, const std::string& start, const std::string& path, bool follows_link) const;
  std::string seen_as(const std::string& actual) const;

  // Whether it is one of the user's, and must not change.
  bool is_protected(const std::string& actual) const;
  bool is_protected_file(const std::string& descriptor_link) const;

  // These return where the call is to do it.
  std::string create(const Place& place);
  std::string copy_up(const Place& place, bool keeps_contents);

  void remove(const Place& place, bool is_folder);
  void rename(const Place& from, const Place& to, bool may_replace);
  void divert(const std::string& seen, std::string actual);

  bool has_changed_entries(const std::string& seen_folder) const;
  std::map<std::string, struct stat> entries(const std::string& seen_folder) const;

 private:
  std::string actual_of(const std::string& seen) const;
  std::optional<std::string> link_target(const std::string& seen, const std::string& actual) const;
  bool is_in_scratch(const std::string& actual) const;
  bool is_stream(const struct stat& file) const;
  std::string fresh_path();

  const SandboxRules& rules_;
  std::string scratch_;
  std::vector<struct stat> streams_;  // standard output and error, which the user has pointed at their files
  std::map<std::string, std::string> diverted_;
  std::uint64_t last_name_ = 0;
};

}  // namespace opscope
