#include "sandbox/tracee.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cerrno>
#include <climits>
#include <utility>

namespace opscope {
namespace {

using Register = unsigned long long;
constexpr Register kNoCall = ~Register{0};

#ifdef __x86_64__
constexpr Register user_regs_struct::* kArguments[] = {&user_regs_struct::rdi, &user_regs_struct::rsi,
                                                       &user_regs_struct::rdx, &user_regs_struct::r10,
                                                       &user_regs_struct::r8,  &user_regs_struct::r9};
constexpr auto kNumber = &user_regs_struct::orig_rax;
constexpr auto kResult = &user_regs_struct::rax;
constexpr auto kStack = &user_regs_struct::rsp;
#else
constexpr Register user_regs_struct::* kArguments[6]{};
constexpr Register user_regs_struct::* kNumber{};
constexpr Register user_regs_struct::* kResult{};
constexpr Register user_regs_struct::* kStack{};
#endif

// Returns whether they are those of a 64-bit program.
bool exchange_registers(__ptrace_request request, pid_t thread, user_regs_struct& registers) {
  iovec place{&registers, sizeof registers};
  return ::ptrace(request, thread, long{NT_PRSTATUS}, &place) == 0 && place.iov_len == sizeof registers;
}

iovec remote(std::uint64_t address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

bool Tracee::read_call() {
  constexpr std::uint64_t kRedZone = 128;
  // Stops come in pairs, and a thread is attached between two calls.
  is_in_call_ = !is_in_call_;
  if (!is_in_call_) return false;
  const bool is_native = exchange_registers(PTRACE_GETREGSET, id_, original_);
  number_ = is_native ? static_cast<long>(original_.*kNumber) : LONG_MAX;
  changed_ = original_;
  stack_ = original_.*kStack - kRedZone;
  return true;
}

void Tracee::start_call() {
  if (is_changed_) exchange_registers(PTRACE_SETREGSET, id_, changed_);
}

void Tracee::finish_call() {
  if (!std::exchange(is_changed_, false)) return;
  exchange_registers(PTRACE_GETREGSET, id_, changed_);
  for (const auto argument : kArguments) changed_.*argument = original_.*argument;
  if (answer_) changed_.*kResult = static_cast<Register>(*answer_);
  answer_.reset();
  exchange_registers(PTRACE_SETREGSET, id_, changed_);
}

void Tracee::note_exec() {
  is_in_call_ = true;
  is_changed_ = false;
  answer_.reset();
  process_.has_acknowledged = false;
  process_.listings.clear();
}

std::uint64_t Tracee::argument(int index) const { return original_.*kArguments[index]; }

void Tracee::set_argument(int index, std::uint64_t value) {
  changed_.*kArguments[index] = value;
  is_changed_ = true;
}

void Tracee::set_argument(int index, std::string_view bytes) {
  std::string padded(bytes);
  padded.resize((bytes.size() / sizeof(long) + 1) * sizeof(long));
  stack_ = (stack_ - padded.size()) / sizeof(long) * sizeof(long);
  // Unlike process_vm_writev, this grows the stack if need be.
  for (std::size_t at = 0; at < padded.size(); at += sizeof(long)) {
    long word = 0;
    padded.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    if (::ptrace(PTRACE_POKEDATA, id_, stack_ + at, word) != 0) throw Refusal{ENOMEM};
  }
  set_argument(index, stack_);
}

void Tracee::answer(std::int64_t result) {
  changed_.*kNumber = kNoCall;
  answer_ = result;
  is_changed_ = true;
}

std::string Tracee::read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  const iovec here{bytes.data(), size};
  const iovec there = remote(address, size);
  if (::process_vm_readv(id_, &here, 1, &there, 1, 0) != std::ssize(bytes)) throw Refusal{EFAULT};
  return bytes;
}

std::string Tracee::read_text(std::uint64_t address) const {
  // No piece crosses into a page that may not be mapped.
  constexpr std::size_t kPiece = 256;
  std::string text;
  while (text.find('\0') == std::string::npos) {
    if (text.size() > PATH_MAX) throw Refusal{ENAMETOOLONG};
    text += read(address + text.size(), kPiece - (address + text.size()) % kPiece);
  }
  return text.erase(text.find('\0'));
}

void Tracee::write(std::uint64_t address, std::string_view bytes) const {
  const iovec here{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec there = remote(address, bytes.size());
  if (::process_vm_writev(id_, &here, 1, &there, 1, 0) != std::ssize(bytes)) throw Refusal{EFAULT};
}

}  // namespace opscope
