#include "sandbox/interceptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <utility>

#include "sandbox/requests.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// A larger file that is opened for update, such as a mapped dataset, is not copied. Writes to it are dropped.
constexpr off_t kLargestCopy = off_t{256} << 20;

std::string descriptor_link(const Tracee& tracee, int number) {
  return "/proc/" + std::to_string(tracee.id()) + (number == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(number));
}

std::uint64_t flags_of(const Tracee& tracee, const SystemCall& call) {
  return call.flags == kNoArgument ? 0 : tracee.argument(call.flags);
}

bool follows_link(const Tracee& tracee, const SystemCall& call) {
  return call.follows_link && (flags_of(tracee, call) & AT_SYMLINK_NOFOLLOW) == 0;
}

int folder_of(const Tracee& tracee, PathArgument argument) {
  return argument.folder == kNoArgument ? AT_FDCWD : tracee.descriptor(argument.folder);
}

std::string path_of(const Tracee& tracee, PathArgument argument) {
  return tracee.argument(argument.path) == 0 ? "" : tracee.read_text(tracee.argument(argument.path));
}

template <class T>
std::vector<T> read_array(const Tracee& tracee, std::uint64_t address, std::uint64_t count) {
  std::vector<T> items(std::min<std::uint64_t>(count, IOV_MAX));
  const std::size_t size = items.size() * sizeof(T);
  tracee.read(address, size).copy(reinterpret_cast<char*>(items.data()), size);
  return items;
}

// What a call that writes or sends has been given.
std::vector<iovec> pieces_of(const Tracee& tracee, FileUse use) {
  if (use == FileUse::kWriteVector) return read_array<iovec>(tracee, tracee.argument(1), tracee.argument(2));
  if (use == FileUse::kWrite) return {{std::bit_cast<void*>(tracee.argument(1)), tracee.argument(2)}};
  const msghdr message = read_array<msghdr>(tracee, tracee.argument(1), 1).front();
  return read_array<iovec>(tracee, std::bit_cast<std::uint64_t>(message.msg_iov), message.msg_iovlen);
}

std::int64_t bytes_in(const std::vector<iovec>& pieces) {
  std::int64_t bytes = 0;
  for (const iovec& piece : pieces) bytes += static_cast<std::int64_t>(piece.iov_len);
  return bytes;
}

std::string folder_entry(const std::string& name, const struct stat& status) {
  const std::size_t size = (offsetof(dirent64, d_name) + name.size()) / 8 * 8 + 8;
  const dirent64 head{.d_ino = status.st_ino,
                      .d_reclen = static_cast<unsigned short>(size),
                      .d_type = static_cast<unsigned char>(IFTODT(status.st_mode))};
  std::string entry = std::string(reinterpret_cast<const char*>(&head), offsetof(dirent64, d_name)) + name;
  entry.resize(size);
  return entry;
}

}  // namespace

void Interceptor::intercept(Tracee& tracee) {
  const SystemCall call = describe_system_call(tracee.number());
  try {
    if (call.use >= FileUse::kWrite) {
      on_descriptor(tracee, call);
    } else {
      on_path(tracee, call);
    }
  } catch (const Refusal& refusal) {
    tracee.answer(-refusal.error);
  } catch (const fs::filesystem_error& error) {
    tracee.answer(-error.code().value());
  }
}

void Interceptor::on_path(Tracee& tracee, const SystemCall& call) {
  switch (call.use) {
    case FileUse::kRefused: throw Refusal{ENOSYS};
    case FileUse::kLook: look(tracee, call, follows_link(tracee, call)); break;
    case FileUse::kOpen: open(tracee, call); break;
    case FileUse::kCreate:
      tracee.set_argument(call.first.path, overlay_.create(place_of(tracee, call.first, false)));
      break;
    case FileUse::kRemove:
    case FileUse::kRemoveFolder: remove(tracee, call); break;
    case FileUse::kRename: rename(tracee, call); break;
    case FileUse::kLink: link(tracee, call); break;
    case FileUse::kTruncate:
      tracee.set_argument(0, overlay_.copy_up(place_of(tracee, call.first, true), tracee.argument(1) != 0));
      break;
    case FileUse::kSetAttributes: set_attributes(tracee, call); break;
    case FileUse::kBind:
    case FileUse::kConnect: use_socket(tracee, call.use == FileUse::kBind); break;
    case FileUse::kGetFolder: tell_folder(tracee); break;
    default: break;
  }
}

// A protected file has a descriptor if it is open for reading, is too large to copy, or was opened before the sandbox.
void Interceptor::on_descriptor(Tracee& tracee, const SystemCall& call) {
  const int number = tracee.descriptor(call.first.folder);
  if (call.use == FileUse::kEndListing) {
    tracee.process().listings.erase(number);
    return;
  }
  if (call.use == FileUse::kList) {
    list(tracee);
    return;
  }
  const std::uint64_t map_flags = tracee.argument(3);
  if (call.use == FileUse::kMap && ((map_flags & MAP_SHARED) == 0 || (map_flags & MAP_ANONYMOUS) != 0)) return;
  if (call.use == FileUse::kControl && (_IOC_DIR(tracee.argument(1)) & _IOC_WRITE) == 0) return;
  const std::string link = descriptor_link(tracee, number);
  if (std::error_code ignored; call.use <= FileUse::kSendMessage && fs::is_socket(link, ignored))
    check_request(tracee, call.use);
  if (!overlay_.is_protected_file(link)) return;
  switch (call.use) {
    case FileUse::kWrite:
    case FileUse::kWriteVector: tracee.answer(bytes_in(pieces_of(tracee, call.use))); break;
    case FileUse::kSendMessage: break;
    case FileUse::kTransfer: throw Refusal{EINVAL};  // upon which programs read and write instead
    case FileUse::kControl: throw Refusal{ENOTTY};
    case FileUse::kMap: tracee.set_argument(3, (map_flags & ~MAP_TYPE) | MAP_PRIVATE | MAP_NORESERVE); break;
    default: tracee.answer(0);
  }
}

void Interceptor::check_request(const Tracee& tracee, FileUse use) {
  constexpr std::size_t kLongestRequestLine = 16 << 10;
  std::string start;
  for (const iovec& piece : pieces_of(tracee, use)) {
    start += tracee.read(std::bit_cast<std::uint64_t>(piece.iov_base),
                         std::min(piece.iov_len, kLongestRequestLine - start.size()));
  }
  if (!may_change_server(start)) return;
  if (!std::exchange(has_told_of_request_, true))
    std::fputs("opscope: the dry run has refused a request that could change files on a server\n", stderr);
  throw Refusal{EACCES};
}

void Interceptor::look(Tracee& tracee, const SystemCall& call, bool follows_link) {
  const std::string path = path_of(tracee, call.first);
  if (path == kSandboxMarker) {
    tracee.process().has_acknowledged = true;
    tracee.answer(0);
    return;
  }
  const bool is_guarded = call.use == FileUse::kOpen && !rules_.guarded_file.empty() &&
                          !tracee.process().has_acknowledged && fs::path(path).filename() == rules_.guarded_file;
  if (is_guarded) {
    std::fprintf(stderr, "opscope: %s\n", rules_.guard_message.c_str());
    ::kill(tracee.process().id, SIGKILL);
  }
  if (overlay_.is_empty() || path.empty()) return;
  const Place place = place_of(tracee, folder_of(tracee, call.first), path, follows_link || path.ends_with('/'));
  if (place.is_diverted) tracee.set_argument(call.first.path, place.actual);
}

void Interceptor::open(Tracee& tracee, const SystemCall& call) {
  const std::uint64_t flags = call.flags == kNoArgument ? O_WRONLY | O_CREAT | O_TRUNC : tracee.argument(call.flags);
  const auto has = [&](std::uint64_t wanted) { return (flags & wanted) == wanted; };
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || has(O_TRUNC);
  if (has(O_PATH) || (!writes && !has(O_CREAT))) {
    look(tracee, call, !has(O_NOFOLLOW));
    return;
  }
  const Place place = place_of(tracee, call.first, !has(O_NOFOLLOW) && !has(O_CREAT | O_EXCL));
  const auto status = link_status(place.actual);
  std::string path = place.actual;
  if (!status) {
    if (!has(O_CREAT)) throw Refusal{errno};
    path = overlay_.create(place);
  } else if (has(O_TMPFILE)) {
    path = overlay_.scratch();
  } else if (has(O_CREAT | O_EXCL)) {
    throw Refusal{EEXIST};
  } else if (S_ISBLK(status->st_mode)) {
    throw Refusal{EROFS};
  } else if (writes && S_ISREG(status->st_mode) && overlay_.is_protected(path)) {
    if (has(O_TRUNC) || status->st_size <= kLargestCopy) {
      path = overlay_.copy_up(place, !has(O_TRUNC));
    } else {
      tracee.set_argument(call.flags, flags & ~(O_ACCMODE | O_CREAT));
    }
  }
  tracee.set_argument(call.first.path, path);
}

void Interceptor::remove(Tracee& tracee, const SystemCall& call) {
  if (path_of(tracee, call.first) == kSandboxMarker) {
    tracee.process().leaver = tracee.id();
    tracee.answer(0);
    return;
  }
  const Place place = place_of(tracee, call.first, false);
  if (rules_.is_exempt(place.seen)) {
    tracee.set_argument(call.first.path, place.actual);
    return;
  }
  overlay_.remove(place, call.use == FileUse::kRemoveFolder || (flags_of(tracee, call) & AT_REMOVEDIR) != 0);
  tracee.answer(0);
}

void Interceptor::rename(Tracee& tracee, const SystemCall& call) {
  const Place from = place_of(tracee, call.first, false);
  const Place to = place_of(tracee, call.second, false);
  const std::uint64_t flags = flags_of(tracee, call);
  if ((flags & ~RENAME_NOREPLACE) != 0) throw Refusal{EINVAL};
  if (!rules_.is_exempt(to.seen)) {
    overlay_.rename(from, to, flags == 0);
    tracee.answer(0);
    return;
  }
  if (!rules_.is_exempt(from.seen)) throw Refusal{EXDEV};
  tracee.set_argument(call.first.path, from.actual);
  tracee.set_argument(call.second.path, to.actual);
}

// A real link to one of the user's files would be a way to write to it.
void Interceptor::link(Tracee& tracee, const SystemCall& call) {
  const std::uint64_t flags = flags_of(tracee, call);
  const bool is_by_descriptor = (flags & AT_EMPTY_PATH) != 0 && path_of(tracee, call.first).empty();
  const Place from = is_by_descriptor
                         ? place_of(tracee, AT_FDCWD, descriptor_link(tracee, folder_of(tracee, call.first)), true)
                         : place_of(tracee, call.first, (flags & AT_SYMLINK_FOLLOW) != 0);
  const Place to = place_of(tracee, call.second, false);
  if (!link_status(from.actual)) throw Refusal{errno};
  if (link_status(to.actual)) throw Refusal{EEXIST};
  if (overlay_.is_protected(from.actual)) {
    overlay_.divert(to.seen, from.actual);
    tracee.answer(0);
    return;
  }
  tracee.set_argument(call.first.path, from.actual);
  tracee.set_argument(call.second.path, overlay_.create(to));
  if (is_by_descriptor) tracee.set_argument(call.flags, AT_SYMLINK_FOLLOW);
}

void Interceptor::set_attributes(Tracee& tracee, const SystemCall& call) {
  if (path_of(tracee, call.first).empty()) {
    if (overlay_.is_protected_file(descriptor_link(tracee, folder_of(tracee, call.first)))) tracee.answer(0);
    return;
  }
  const Place place = place_of(tracee, call.first, follows_link(tracee, call));
  if (overlay_.is_protected(place.actual)) {
    tracee.answer(link_status(place.actual) ? 0 : -errno);
  } else {
    tracee.set_argument(call.first.path, place.actual);
  }
}

// A socket that has a name is a file, as those are by which DataLoader workers hand tensors over.
void Interceptor::use_socket(Tracee& tracee, bool creates) {
  constexpr std::size_t kHead = offsetof(sockaddr_un, sun_path);
  std::string address = tracee.read(tracee.argument(1), std::min(tracee.argument(2), sizeof(sockaddr_un)));
  sa_family_t family = AF_UNSPEC;
  address.copy(reinterpret_cast<char*>(&family), sizeof family);
  if (family != AF_UNIX || address.size() <= kHead || address[kHead] == '\0') return;
  const Place place = place_of(tracee, AT_FDCWD, address.c_str() + kHead, !creates);
  if (creates && link_status(place.actual)) throw Refusal{EADDRINUSE};
  if (!creates && !place.is_diverted) return;
  address = address.substr(0, kHead) + (creates ? overlay_.create(place) : place.actual);
  if (address.size() >= sizeof(sockaddr_un)) throw Refusal{ENAMETOOLONG};
  tracee.set_argument(1, address);
  tracee.set_argument(2, address.size() + 1);
}

void Interceptor::tell_folder(Tracee& tracee) {
  const std::string actual = fs::read_symlink(descriptor_link(tracee, AT_FDCWD));
  const std::string seen = overlay_.seen_as(actual);
  if (seen == actual) return;
  if (seen.size() >= tracee.argument(1)) throw Refusal{ERANGE};
  tracee.write(tracee.argument(0), seen + '\0');
  tracee.answer(std::ssize(seen) + 1);
}

void Interceptor::list(Tracee& tracee) {
  auto& listings = tracee.process().listings;
  const int number = tracee.descriptor(0);
  if (!listings.contains(number)) {
    if (overlay_.is_empty()) return;
    const std::string folder = place_of(tracee, number, ".", false).seen;
    if (!overlay_.has_changed_entries(folder)) return;
    auto& entries = listings[number];
    for (const auto& [name, status] : overlay_.entries(folder)) entries.push_back(folder_entry(name, status));
  }
  std::string bytes;
  for (auto& left = listings[number]; !left.empty() && bytes.size() + left.front().size() <= tracee.argument(2);) {
    bytes += left.front();
    left.pop_front();
  }
  tracee.write(tracee.argument(1), bytes);
  tracee.answer(std::ssize(bytes));
}

Place Interceptor::place_of(const Tracee& tracee, PathArgument argument, bool follows_link) const {
  const std::string path = path_of(tracee, argument);
  if (path.empty()) throw Refusal{ENOENT};
  return place_of(tracee, folder_of(tracee, argument), path, follows_link);
}

Place Interceptor::place_of(const Tracee& tracee, int folder, const std::string& path, bool follows_link) const {
  const std::string start = path.starts_with('/') ? "/" : fs::read_symlink(descriptor_link(tracee, folder)).string();
  if (!start.starts_with('/')) throw Refusal{ENOTDIR};
  return overlay_.resolve(tracee.process().id, start, path, follows_link);
}

}  // namespace opscope
