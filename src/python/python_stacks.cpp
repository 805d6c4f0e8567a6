#include "python/python_stacks.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "python/frame_walker.h"
#include "python/uninterrupted.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

nb::handle as_object(const void* address) { return static_cast<PyObject*>(const_cast<void*>(address)); }

std::string text_of(nb::handle text) {
  // File names may hold bytes that are not UTF-8.
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

// Runs Python in the middle of an op, leaving the program's own state as it was.
template <class Call>
auto call_python(const Call& call) {
  const nb::gil_scoped_acquire gil;
  const nb::error_scope pending_error;
  // A debugger, profiler or coverage tool has no business in here.
  PyThreadState_EnterTracing(PyThreadState_Get());
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> tracing(PyThreadState_Get(),
                                                                         PyThreadState_LeaveTracing);
  const Uninterrupted uninterrupted;
  try {
    return call();
  } catch (const nb::python_error& error) {
    throw Error(error.what());
  }
}

}  // namespace

PythonStacks::PythonStacks(nb::object places)
    : places_(std::move(places)), module_call_code_(places_.attr("module_call_code")) {
  // The quick way is used only once it has been seen to agree with Python's public interface.
  std::vector<RawFrame> quick;
  std::vector<RawFrame> checked;
  capture_with_gil(checked, nullptr);
  capture_without_gil(quick, nullptr);
  needs_gil_ = std::getenv("OPSCOPE_TAKE_GIL") != nullptr || quick.empty() || quick != checked;
}

void PythonStacks::capture(std::vector<RawFrame>& frames, const void* outer) {
  if (!needs_gil_) {
    capture_without_gil(frames, outer);
  } else if (PyGILState_GetThisThreadState() != nullptr) {
    const nb::gil_scoped_acquire gil;
    capture_with_gil(frames, outer);
  }
}

const void* PythonStacks::innermost_frame() {
  if (!needs_gil_) return opscope_innermost_frame();
  if (PyGILState_GetThisThreadState() == nullptr) return nullptr;
  const nb::gil_scoped_acquire gil;
  return PyEval_GetFrame();
}

void PythonStacks::capture_without_gil(std::vector<RawFrame>& frames, const void* outer) const {
  const auto append = [](void* context, const void* code, const void* module, int offset) {
    static_cast<std::vector<RawFrame>*>(context)->push_back({code, module, offset});
  };
  opscope_walk_frames(outer, module_call_code_.ptr(), append, &frames);
}

void PythonStacks::capture_with_gil(std::vector<RawFrame>& frames, const void* outer) const {
  for (nb::object held = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
       held.is_valid() && held.ptr() != outer;) {
    auto* const frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
#if PY_VERSION_HEX >= 0x030C0000
    const nb::object module =
        code.is(module_call_code_) ? nb::steal(PyFrame_GetVarString(frame, "self")) : nb::object();
#else
    const nb::object module =
        code.is(module_call_code_) ? nb::object(nb::steal(PyFrame_GetLocals(frame))["self"]) : nb::object();
#endif
    frames.push_back({code.ptr(), module.ptr(), PyFrame_GetLasti(frame)});
    held = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
}

FrameDescription describe_line(nb::handle places, nb::handle code, int line) {
  const nb::object facts = places.attr("describe_frame")(code, line);
  return {.file = text_of(facts.attr("file")),
          .function = text_of(code.attr("co_name")),
          .line = static_cast<std::uint32_t>(line),
          .source = text_of(facts.attr("source")),
          .owner = nb::cast<CodeOwner>(facts.attr("owner")),
          .use = nb::cast<FrameUse>(facts.attr("use")),
          .no_grad_line = nb::cast<std::uint32_t>(facts.attr("no_grad_line")),
          .no_grad_source = text_of(facts.attr("no_grad_source"))};
}

FrameDescription PythonStacks::describe_frame(const RawFrame& frame) {
  return call_python([&] {
    const nb::handle code = as_object(frame.code);
    const int line = PyCode_Addr2Line(reinterpret_cast<PyCodeObject*>(code.ptr()), frame.position);
    return describe_line(places_, code, std::max(0, line));
  });
}

ModuleDescription PythonStacks::describe_module(const void* module) {
  std::vector<RawFrame> frames;
  capture(frames, nullptr);
  return call_python([&] {
    nb::list callers;
    for (auto frame = std::ranges::find(frames, module, &RawFrame::module); frame != frames.end(); ++frame) {
      if (frame->module != nullptr && frame->module != module) callers.append(as_object(frame->module));
    }
    const nb::object facts = places_.attr("describe_module")(as_object(module), callers);
    return ModuleDescription{.path = text_of(facts.attr("path")),
                             .type = text_of(facts.attr("type")),
                             .root_type = text_of(facts.attr("root_type")),
                             .root_has_parameters = nb::cast<bool>(facts.attr("root_has_parameters")),
                             .is_unregistered = nb::cast<bool>(facts.attr("is_unregistered"))};
  });
}

}  // namespace opscope::python
