#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <string>

#include "base/error.h"

namespace opscope::device {

// An earlier kernel has spoilt the context, as a failed assertion does, and every call now reports that.
class DeviceFailure : public Error {
 public:
  using Error::Error;
};

inline void check_status(const char* function, int status) {
  if (status == 0) return;
  const std::string message = std::string(function) + " failed with status " + std::to_string(status);
  // From cuda.h: an illegal address, a timeout, an assertion, and the faults up to a failed launch.
  if (status == 700 || status == 702 || status == 710 || (status >= 714 && status <= 719)) throw DeviceFailure(message);
  throw Error(message);
}

// One of NVIDIA's libraries, whose functions return 0 for success. opscope is built without their headers.
class ForeignLibrary {
 public:
  // Prefers one that the program has loaded. Throws Error if there is none.
  ForeignLibrary(std::initializer_list<const char*> names) {
    for (const int flags : {RTLD_LAZY | RTLD_NOLOAD, RTLD_LAZY}) {
      for (const char* name : names) {
        if (handle_ == nullptr) handle_ = ::dlopen(name, flags);
      }
    }
    if (handle_ == nullptr) throw Error(std::string("cannot load ") + *names.begin());
  }

  void* find(const char* function) const {
    void* const address = ::dlsym(handle_, function);
    if (address == nullptr) throw Error(std::string("cannot find ") + function);
    return address;
  }

  // The arguments must have exactly the types that the function takes.
  template <class... Arguments>
  static int status_of(void* function, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const {
    check_status(function, status_of(find(function), arguments...));
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace opscope::device
