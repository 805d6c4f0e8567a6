#include "base/held_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/files.h"

namespace opscope {
namespace {

// Far from the numbers that open() gives out next, so that another thread cannot reuse it between a check and a write.
int open_out_of_the_way(const std::filesystem::path& path, int flags, const char* action) {
  constexpr int kFirstNumber = 700;
  const int low = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (low < 0) throw system_failure(action + path.string(), errno);
  const int high = ::fcntl(low, F_DUPFD_CLOEXEC, kFirstNumber);
  if (high < 0) return low;
  ::close(low);
  return high;
}

}  // namespace

HeldFile::HeldFile(std::filesystem::path path, int flags)
    : path_(std::move(path)),
      flags_(flags & ~(O_CREAT | O_EXCL | O_TRUNC)),
      number_(open_out_of_the_way(path_, flags, (flags & O_EXCL) != 0 ? "cannot create " : "cannot write ")),
      identity_(identity_of(number_)) {}

HeldFile::~HeldFile() {
  if (identity_of(number_) == identity_) ::close(number_);
}

int HeldFile::descriptor() {
  if (identity_of(number_) == identity_) return number_;
  const int again = open_out_of_the_way(path_, flags_, "cannot write ");
  if (identity_of(again) == identity_) return number_ = again;
  ::close(again);
  throw Error(path_.string() + " has been replaced");
}

void HeldFile::write(std::string_view bytes, std::optional<std::uint64_t> offset) {
  if (const int error = write_all(descriptor(), bytes, offset))
    throw system_failure("cannot write " + path_.string(), error);
}

std::optional<HeldFile::Identity> HeldFile::identity_of(int number) {
  // fstat() would have a network file system flush the file.
  struct statx facts{};
  if (::statx(number, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &facts) != 0) return std::nullopt;
  return Identity{makedev(facts.stx_dev_major, facts.stx_dev_minor), facts.stx_ino};
}

// A stream that is inherited or set by dup2() is passed on to children, and a file that Python opens is not.
bool is_standard_stream(int number) noexcept { return ::fcntl(number, F_GETFD) == 0; }

}  // namespace opscope
