#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace opscope {

#ifdef __x86_64__
inline constexpr bool kCanFollowSystemCalls = true;
#else
inline constexpr bool kCanFollowSystemCalls = false;
#endif

// Thrown to have a system call fail with this errno.
struct Refusal {
  int error;
};

struct TracedProcess {
  pid_t id = 0;
  bool has_acknowledged = false;
  bool is_leaving = false;
  pid_t leaver = 0;  // the thread that has asked to leave
  std::size_t threads = 0;
  std::map<int, std::deque<std::string>> listings;  // the entries that are left, by the descriptor of their folder
};

// A stopped thread, and the system call that it is making.
class Tracee {
 public:
  Tracee(pid_t id, TracedProcess& process) : id_(id), process_(process) {}

  pid_t id() const { return id_; }
  TracedProcess& process() const { return process_; }

  // Returns whether the call is about to start, rather than over.
  bool read_call();
  void start_call();
  void finish_call();
  void note_exec();
  bool has_changed_call() const { return is_changed_; }

  // One of another instruction set has a number that no call has.
  long number() const { return number_; }
  std::uint64_t argument(int index) const;
  int descriptor(int index) const { return static_cast<int>(argument(index)); }

  // The program finds its registers as it left them.
  void set_argument(int index, std::uint64_t value);
  void set_argument(int index, std::string_view bytes);

  // In place of running the call.
  void answer(std::int64_t result);

  // These throw Refusal.
  std::string read(std::uint64_t address, std::size_t size) const;
  std::string read_text(std::uint64_t address) const;
  void write(std::uint64_t address, std::string_view bytes) const;

 private:
  pid_t id_;
  TracedProcess& process_;
  long number_ = 0;
  user_regs_struct original_{};
  user_regs_struct changed_{};
  std::uint64_t stack_ = 0;  // below which nothing is in use
  bool is_in_call_ = false;
  bool is_changed_ = false;
  std::optional<std::int64_t> answer_;
};

}  // namespace opscope
