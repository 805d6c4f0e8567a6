#include "sandbox/system_calls.h"

#include <sys/syscall.h>

namespace opscope {

#ifdef __x86_64__
SystemCall describe_system_call(long number) {
  using enum FileUse;
  // By number, since older headers lack them.
  constexpr long kOpenTree = 428;
  constexpr long kFsPick = 433;
  constexpr long kIoUringSetup = 425;
  constexpr long kOpenAt2 = 437;
  constexpr long kAccessAt2 = 439;
  constexpr long kMountSetAttributes = 442;
  constexpr long kChmodAt2 = 452;
  constexpr long kLastKnown = 462;
  constexpr PathArgument kPath{.path = 0};
  constexpr PathArgument kSecondPath{.path = 1};
  constexpr PathArgument kAt{0, 1};
  constexpr PathArgument kDescriptor{.folder = 0};
  const auto on_link = [](FileUse use, PathArgument first, int flags = kNoArgument, PathArgument second = {}) {
    return SystemCall{use, first, second, flags, false};
  };

  // clang-format off
  switch (number) {
    case SYS_stat: case SYS_access: case SYS_chdir: case SYS_execve: case SYS_statfs: case SYS_getxattr:
    case SYS_listxattr: return {kLook, kPath};
    case SYS_lstat: case SYS_readlink: case SYS_lgetxattr: case SYS_llistxattr: return on_link(kLook, kPath);
    case SYS_faccessat: return {kLook, kAt};
    case SYS_newfstatat: case kAccessAt2: return {kLook, kAt, {}, 3};
    case SYS_statx: return {kLook, kAt, {}, 2};
    case SYS_execveat: return {kLook, kAt, {}, 4};
    case SYS_readlinkat: return on_link(kLook, kAt);
    case SYS_inotify_add_watch: return {kLook, kSecondPath};

    case SYS_creat: return {kOpen, kPath};
    case SYS_open: return {kOpen, kPath, {}, 1};
    case SYS_openat: return {kOpen, kAt, {}, 2};
    case SYS_mkdir: case SYS_mknod: return on_link(kCreate, kPath);
    case SYS_mkdirat: case SYS_mknodat: return on_link(kCreate, kAt);
    case SYS_symlink: return on_link(kCreate, kSecondPath);
    case SYS_symlinkat: return on_link(kCreate, {1, 2});
    case SYS_unlink: return on_link(kRemove, kPath);
    case SYS_unlinkat: return on_link(kRemove, kAt, 2);
    case SYS_rmdir: return on_link(kRemoveFolder, kPath);
    case SYS_rename: return on_link(kRename, kPath, kNoArgument, kSecondPath);
    case SYS_renameat: return on_link(kRename, kAt, kNoArgument, {2, 3});
    case SYS_renameat2: return on_link(kRename, kAt, 4, {2, 3});
    case SYS_link: return on_link(kLink, kPath, kNoArgument, kSecondPath);
    case SYS_linkat: return on_link(kLink, kAt, 4, {2, 3});
    case SYS_truncate: return {kTruncate, kPath};

    case SYS_chmod: case SYS_chown: case SYS_utime: case SYS_utimes: case SYS_setxattr:
    case SYS_removexattr: return {kSetAttributes, kPath};
    case SYS_lchown: case SYS_lsetxattr: case SYS_lremovexattr: return on_link(kSetAttributes, kPath);
    case SYS_fchmodat: case SYS_futimesat: return {kSetAttributes, kAt};
    case SYS_utimensat: case kChmodAt2: return {kSetAttributes, kAt, {}, 3};
    case SYS_fchownat: return {kSetAttributes, kAt, {}, 4};

    case SYS_bind: return {kBind};
    case SYS_connect: return {kConnect};
    case SYS_getcwd: return {kGetFolder};

    case SYS_write: case SYS_pwrite64: case SYS_sendto: return {kWrite, kDescriptor};
    case SYS_writev: case SYS_pwritev: case SYS_pwritev2: return {kWriteVector, kDescriptor};
    case SYS_sendmsg: return {kSendMessage, kDescriptor};
    case SYS_sendfile: return {kTransfer, kDescriptor};
    case SYS_copy_file_range: case SYS_splice: return {kTransfer, {.folder = 2}};
    case SYS_ftruncate: case SYS_fallocate: case SYS_fchmod: case SYS_fchown: case SYS_fsetxattr:
    case SYS_fremovexattr: return {kChange, kDescriptor};
    case SYS_ioctl: return {kControl, kDescriptor};
    case SYS_mmap: return {kMap, {.folder = 4}};
    case SYS_getdents64: return {kList, kDescriptor};
    case SYS_close: case SYS_lseek: return {kEndListing, kDescriptor};

    case kIoUringSetup: case kOpenAt2: case SYS_open_by_handle_at: case SYS_mount: case SYS_umount2: case SYS_chroot:
    case SYS_pivot_root: case SYS_setns: case SYS_acct: case SYS_swapon: case kMountSetAttributes: return {kRefused};
    default: return {(number >= kOpenTree && number <= kFsPick) || number > kLastKnown ? kRefused : kNone};
  }
  // clang-format on
}
#else
SystemCall describe_system_call(long /*number*/) { return {FileUse::kRefused}; }
#endif

}  // namespace opscope
