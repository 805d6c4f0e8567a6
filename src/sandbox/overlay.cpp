#include "sandbox/overlay.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "sandbox/tracee.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// The root is the empty string, so that a child is always PARENT/NAME.
std::string on_disk(const std::string& path) { return path.empty() ? "/" : path; }
std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

bool lies_in(const std::string& path, const std::string& folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// So that the next name is the last.
void push_names(std::vector<std::string>& names, const std::string& path) {
  const std::size_t known = names.size();
  for (const fs::path& name : fs::path(path).relative_path()) {
    if (!name.empty() && name != ".") names.push_back(name);
  }
  std::reverse(names.begin() + static_cast<std::ptrdiff_t>(known), names.end());
}

// All that lies below the folder. '0' is the character after '/'.
auto range_below(auto& paths, const std::string& folder) {
  return std::ranges::subrange(paths.lower_bound(folder + '/'), paths.lower_bound(folder + '0'));
}

}  // namespace

std::optional<struct stat> link_status(const std::string& path) {
  struct stat status{};
  return ::lstat(on_disk(path).c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

Overlay::Overlay(const SandboxRules& rules)
    : rules_(rules), scratch_(fs::canonical(fs::temp_directory_path()) / "opscope-XXXXXX") {
  if (::mkdtemp(scratch_.data()) == nullptr) throw system_failure("cannot create " + scratch_, errno);
  for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat stream{}; ::fstat(number, &stream) == 0) streams_.push_back(stream);
  }
}

Overlay::~Overlay() {
  std::error_code ignored;
  fs::remove_all(scratch_, ignored);
}

Place Overlay::resolve(pid_t process, const std::string& start, const std::string& path, bool follows_link) const {
  constexpr int kMostLinks = 40;
  Place place{.seen = path.starts_with('/') || start == "/" ? "" : seen_as(start)};
  place.is_diverted = !place.seen.empty() && place.seen != start;
  std::vector<std::string> names;
  push_names(names, path);
  for (int links = 0; !names.empty();) {
    std::string name = std::move(names.back());
    names.pop_back();
    if (place.seen == "/proc" && (name == "self" || name == "thread-self")) name = std::to_string(process);
    place.seen = name == ".." ? parent_of(place.seen) : place.seen + '/' + name;
    const std::string actual = actual_of(place.seen);
    place.is_diverted |= actual != place.seen;
    if (names.empty() && !follows_link) break;
    const auto status = link_status(actual);
    if (!status && !names.empty()) throw Refusal{errno};
    const auto target = status && S_ISLNK(status->st_mode) ? link_target(place.seen, actual) : std::nullopt;
    if (!target) continue;
    if (++links > kMostLinks) throw Refusal{ELOOP};
    place.seen = target->starts_with('/') ? "" : parent_of(place.seen);
    push_names(names, *target);
  }
  place.actual = on_disk(actual_of(place.seen));
  return place;
}

// Nothing for a link in /proc to a pipe, a deleted file or a standard stream, which only the kernel can follow.
std::optional<std::string> Overlay::link_target(const std::string& seen, const std::string& actual) const {
  std::error_code error;
  std::string target = fs::read_symlink(actual, error);
  if (error) throw Refusal{error.value()};
  if (!lies_in(seen, "/proc")) return target;
  const auto file = target.starts_with('/') ? link_status(target) : std::nullopt;
  return file && !is_stream(*file) ? std::optional(seen_as(target)) : std::nullopt;
}

std::string Overlay::actual_of(const std::string& seen) const {
  for (std::string start = seen; !start.empty(); start = parent_of(start)) {
    const auto found = diverted_.find(start);
    if (found != diverted_.end()) return rules_.is_exempt(seen) ? seen : found->second + seen.substr(start.size());
  }
  return seen;
}

std::string Overlay::seen_as(const std::string& actual) const {
  const std::pair<const std::string, std::string>* best = nullptr;
  for (const auto& entry : diverted_) {
    if (lies_in(actual, entry.second) && (best == nullptr || entry.second.size() > best->second.size())) best = &entry;
  }
  return best == nullptr ? actual : best->first + actual.substr(best->second.size());
}

bool Overlay::is_in_scratch(const std::string& actual) const { return lies_in(actual, scratch_); }

bool Overlay::is_stream(const struct stat& file) const {
  return std::ranges::any_of(streams_, [&](const struct stat& stream) {
    return stream.st_dev == file.st_dev && stream.st_ino == file.st_ino;
  });
}

bool Overlay::is_protected(const std::string& actual) const {
  return !is_in_scratch(actual) && !lies_in(actual, "/proc") && !lies_in(actual, "/sys") && !rules_.is_exempt(actual);
}

bool Overlay::is_protected_file(const std::string& descriptor_link) const {
  struct stat file{};
  if (::stat(descriptor_link.c_str(), &file) != 0) return errno != ENOENT;
  if ((!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode)) || file.st_nlink == 0 || is_stream(file)) return false;
  std::error_code error;
  const std::string path = fs::read_symlink(descriptor_link, error);
  return error || (path.starts_with('/') && is_protected(path));
}

std::string Overlay::fresh_path() { return scratch_ + '/' + std::to_string(++last_name_); }

void Overlay::divert(const std::string& seen, std::string actual) {
  const auto below = range_below(diverted_, seen);
  diverted_.erase(below.begin(), below.end());
  diverted_[seen] = std::move(actual);
}

std::string Overlay::create(const Place& place) {
  if (!is_protected(place.actual)) return place.actual;
  if (link_status(place.actual)) throw Refusal{EEXIST};
  // Why it is not there, such as that its folder is a file.
  if (errno != ENOENT) throw Refusal{errno};
  if (::access(on_disk(parent_of(place.actual)).c_str(), W_OK) != 0) throw Refusal{errno};
  divert(place.seen, fresh_path());
  return diverted_[place.seen];
}

std::string Overlay::copy_up(const Place& place, bool keeps_contents) {
  if (!is_protected(place.actual)) return place.actual;
  if (::access(place.actual.c_str(), W_OK) != 0) throw Refusal{errno};
  if (fs::is_directory(place.actual)) throw Refusal{EISDIR};
  std::string copy = fresh_path();
  if (keeps_contents) {
    fs::copy_file(place.actual, copy);
  } else {
    std::ofstream(copy).close();
    fs::permissions(copy, fs::status(place.actual).permissions() | fs::perms::owner_write);
  }
  divert(place.seen, copy);
  return copy;
}

void Overlay::remove(const Place& place, bool is_folder) {
  const auto status = link_status(place.actual);
  if (!status) throw Refusal{errno};
  if (is_folder != S_ISDIR(status->st_mode)) throw Refusal{is_folder ? ENOTDIR : EISDIR};
  if (is_folder && !entries(place.seen).empty()) throw Refusal{ENOTEMPTY};
  // A folder stays, since what has been renamed out of it still lies there.
  if (!is_folder && is_in_scratch(place.actual)) {
    ::unlink(place.actual.c_str());
  } else {
    divert(place.seen, fresh_path());
  }
}

void Overlay::rename(const Place& from, const Place& to, bool may_replace) {
  const auto status = link_status(from.actual);
  if (!status) throw Refusal{errno};
  if (from.seen == to.seen) return;
  if (lies_in(to.seen, from.seen)) throw Refusal{EINVAL};
  if (link_status(to.actual)) {
    if (!may_replace) throw Refusal{EEXIST};
    remove(to, S_ISDIR(status->st_mode));
  }
  divert(to.seen, from.actual);
  const auto below = range_below(diverted_, from.seen);
  for (const auto& [seen, actual] : std::map(below.begin(), below.end()))
    diverted_[to.seen + seen.substr(from.seen.size())] = actual;
  divert(from.seen, fresh_path());
}

bool Overlay::has_changed_entries(const std::string& seen_folder) const {
  return std::ranges::any_of(range_below(diverted_, seen_folder),
                             [&](const auto& entry) { return parent_of(entry.first) == seen_folder; });
}

std::map<std::string, struct stat> Overlay::entries(const std::string& seen_folder) const {
  std::map<std::string, struct stat> found;
  const auto add = [&](const std::string& name) {
    if (const auto status = link_status(actual_of(seen_folder + '/' + name))) found[name] = *status;
  };
  for (const fs::directory_entry& entry : fs::directory_iterator(on_disk(actual_of(seen_folder))))
    add(entry.path().filename());
  for (const auto& [seen, actual] : range_below(diverted_, seen_folder)) {
    if (parent_of(seen) == seen_folder) add(seen.substr(seen_folder.size() + 1));
  }
  return found;
}

}  // namespace opscope
