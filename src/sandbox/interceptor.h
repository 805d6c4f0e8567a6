#pragma once

#include "sandbox/overlay.h"
#include "sandbox/system_calls.h"
#include "sandbox/tracee.h"

namespace opscope {

// Changes or answers a system call, so that it acts on the overlay.
class Interceptor {
 public:
  explicit Interceptor(const SandboxRules& rules) : rules_(rules), overlay_(rules) {}

  void intercept(Tracee& tracee);

 private:
  void on_path(Tracee& tracee, const SystemCall& call);
  void on_descriptor(Tracee& tracee, const SystemCall& call);
  void check_request(const Tracee& tracee, FileUse use);
  void look(Tracee& tracee, const SystemCall& call, bool follows_link);
  void open(Tracee& tracee, const SystemCall& call);
  void remove(Tracee& tracee, const SystemCall& call);
  void rename(Tracee& tracee, const SystemCall& call);
  void link(Tracee& tracee, const SystemCall& call);
  void set_attributes(Tracee& tracee, const SystemCall& call);
  void use_socket(Tracee& tracee, bool creates);
  void tell_folder(Tracee& tracee);
  void list(Tracee& tracee);

  Place place_of(const Tracee& tracee, PathArgument argument, bool follows_link) const;
  Place place_of(const Tracee& tracee, int folder, const std::string& path, bool follows_link) const;

  const SandboxRules& rules_;
  Overlay overlay_;
  bool has_told_of_request_ = false;
};

}  // namespace opscope
