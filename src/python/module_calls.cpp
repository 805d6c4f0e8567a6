// Sees each module being called and returning, without a module hook.
//
// torch.compile traces hooks and guards on them, and nn.Transformer leaves its fast path for them. It also traces
// `__call__` and `_call_impl`, so those cannot be wrapped either. This takes the C slot through which Python calls an
// instance of a module's class. No Python code can see that slot, and it adds no frame to the stack.
#include <algorithm>
#include <cstring>
#include <vector>

#include "python/bindings.h"
#include "record/core_table.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

// Guarded by the GIL. Its objects are kept for good, since a call may outlast its recording.
struct ModuleWatch {
  bool is_on = false;
  bool sees_ops = true;
  PyTypeObject* module_class = nullptr;
  PyTypeObject* tensor_class = nullptr;
  PyObject* add_handles = nullptr;  // (tensor, list): appends the handles of its plain tensors
  PyObject* training_key = nullptr;
  PyObject* before_outermost = nullptr;  // (module, args, kwargs): returns the args and kwargs to use
  ternaryfunc python_call = nullptr;     // CPython's, which serves every class that has `__call__`
  std::size_t handle_offset = 0;         // within a plain tensor's object; 0 until it has been seen there
};

ModuleWatch module_watch;

PyObject* call_module(PyObject* module, PyObject* args, PyObject* kwargs);

void swap_call_slots(nb::handle type, ternaryfunc from, ternaryfunc to) {
  ternaryfunc& slot = reinterpret_cast<PyTypeObject*>(type.ptr())->tp_call;
  if (slot == from) slot = to;
  for (const nb::handle subclass : nb::handle(&PyType_Type).attr("__subclasses__")(type))
    swap_call_slots(subclass, from, to);
}

// Python resets the slots when `__call__` is assigned, which torch.fx does to Module while it traces.
void watch_class(nb::handle type) {
  if (module_watch.is_on && reinterpret_cast<PyTypeObject*>(type.ptr())->tp_call == module_watch.python_call)
    swap_call_slots(type, module_watch.python_call, call_module);
}

// Unlike getattr, this runs none of the program's code.
nb::object own_attributes(nb::handle object) {
  nb::object attributes = nb::steal(PyObject_GenericGetDict(object.ptr(), nullptr));
  if (!attributes.is_valid()) PyErr_Clear();
  return attributes;
}

ModuleMode mode_of(nb::handle module, bool looks_within = true) {
  const nb::object attributes = own_attributes(module);
  PyObject* const flag = attributes.is_valid() ? PyDict_GetItem(attributes.ptr(), module_watch.training_key) : nullptr;
  if (flag == Py_True) return ModuleMode::kTraining;
  if (flag == Py_False) return ModuleMode::kEvaluation;
  // The wrapper of torch.compile has the mode of its only child.
  PyObject* const children = attributes.is_valid() ? PyDict_GetItemString(attributes.ptr(), "_modules") : nullptr;
  PyObject* child = nullptr;
  Py_ssize_t position = 0;
  const bool is_wrapper =
      flag == nullptr && looks_within && children != nullptr && PyDict_Check(children) && PyDict_Size(children) == 1;
  return is_wrapper && PyDict_Next(children, &position, nullptr, &child) != 0 ? mode_of(child, false)
                                                                              : ModuleMode::kUnknown;
}

// The tensors within what a module has returned, in order.
class ReturnedTensors {
 public:
  explicit ReturnedTensors(nb::handle result) {
    search(result, 0);
    // Such as a dataclass. Beside tensors, an object is more likely a cache than a result.
    enters_objects_ = tensors_.empty();
    if (enters_objects_) search(result, 0);
    if (objects_left_ == 0) tensors_.clear();
  }

  std::vector<void*> handles() const {
    std::vector<void*> handles;
    for (const nb::object& tensor : tensors_) {
      const bool is_plain = Py_IS_TYPE(tensor.ptr(), module_watch.tensor_class);
      if (is_plain && module_watch.handle_offset != 0) {
        handles.push_back(word_at(tensor, module_watch.handle_offset));
        continue;
      }
      const nb::list found;
      const nb::handle add_handles = module_watch.add_handles;
      add_handles(tensor, found);
      for (const nb::handle address : found) handles.push_back(PyLong_AsVoidPtr(address.ptr()));
      if (is_plain && found.size() == 1) learn_offset(tensor, handles.back());
    }
    return handles;
  }

 private:
  static void* word_at(nb::handle object, std::size_t offset) {
    void* word = nullptr;
    std::memcpy(static_cast<void*>(&word), reinterpret_cast<const char*>(object.ptr()) + offset, sizeof word);
    return word;
  }

  // Asking a tensor for its handle costs microseconds, since that must be hidden from `__torch_function__`.
  static void learn_offset(nb::handle tensor, const void* handle) {
    const auto size = static_cast<std::size_t>(module_watch.tensor_class->tp_basicsize);
    for (std::size_t offset = sizeof(PyObject); offset + sizeof handle <= size; offset += sizeof handle) {
      if (word_at(tensor, offset) != handle) continue;
      module_watch.handle_offset = offset;
      return;
    }
  }

  void search(nb::handle object, int depth) {
    constexpr int kDeepest = 6;
    if (objects_left_ == 0 || depth > kDeepest) return;
    --objects_left_;
    PyObject* const raw = object.ptr();
    if (PyObject_TypeCheck(raw, module_watch.tensor_class)) {
      tensors_.push_back(nb::borrow(object));
    } else if (PyTuple_Check(raw) || PyList_Check(raw)) {
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(raw); ++i)
        search(nb::borrow(PySequence_Fast_GET_ITEM(raw, i)), depth + 1);
    } else if (PyDict_Check(raw)) {
      for (const nb::handle value : nb::borrow<nb::dict>(object).values()) search(value, depth + 1);
    } else if (enters_objects_ && PyCallable_Check(raw) == 0 && !PyModule_Check(raw)) {
      if (const nb::object attributes = own_attributes(object); attributes.is_valid()) search(attributes, depth);
    }
  }

  std::vector<nb::object> tensors_;
  std::size_t objects_left_ = 4096;  // if it has more, what it returned stays unknown
  bool enters_objects_ = false;
};

PyObject* call_after_telling(PyObject* module, PyObject* args, PyObject* kwargs) {
  thread_local int depth = 0;
  nb::object others = nb::none();
  if (depth == 0 && module_watch.before_outermost != nullptr) {
    const nb::object tell = nb::borrow(module_watch.before_outermost);
    others = nb::steal(
        PyObject_CallFunctionObjArgs(tell.ptr(), module, args, kwargs == nullptr ? Py_None : kwargs, nullptr));
    if (!others.is_valid()) return nullptr;
  }
  if (!others.is_none()) {
    args = PyTuple_GetItem(others.ptr(), 0);
    kwargs = PyTuple_GetItem(others.ptr(), 1);
  }
  ++depth;
  PyObject* const result = module_watch.python_call(module, args, kwargs);
  --depth;
  return result;
}

PyObject* call_module(PyObject* module, PyObject* args, PyObject* kwargs) {
  if (!module_watch.sees_ops) return call_after_telling(module, args, kwargs);
  with_recorder(
      [&](Recorder& /*recorder*/, ThreadState& thread) { thread.module_calls.enter(module, mode_of(module)); });
  PyObject* result = call_after_telling(module, args, kwargs);
  bool has_ops = false;
  with_recorder(
      [&](Recorder& /*recorder*/, ThreadState& thread) { has_ops = thread.module_calls.innermost_has_ops(); });
  std::vector<void*> outputs;
  try {
    if (result != nullptr && has_ops) {
      outputs = ReturnedTensors(result).handles();
      watch_class(module_watch.module_class);
    }
  } catch (nb::python_error& error) {
    // It is a signal handler's, and so the program's own.
    outputs.clear();
    Py_CLEAR(result);
    error.restore();
  } catch (const std::exception& error) {
    deactivate(Outcome::kRecorderFailed, error.what());
  }
  with_recorder([&](Recorder& recorder, ThreadState& thread) { recorder.end_module_call(thread, module, outputs); });
  return result;
}

void watch_module_calls(const nb::type_object& module_class, const nb::type_object& tensor_class,
                        const nb::callable& add_handles, bool sees_ops) {
  if (module_watch.module_class == nullptr) {
    module_watch.module_class = reinterpret_cast<PyTypeObject*>(module_class.inc_ref().ptr());
    module_watch.tensor_class = reinterpret_cast<PyTypeObject*>(tensor_class.inc_ref().ptr());
    module_watch.add_handles = add_handles.inc_ref().ptr();
    module_watch.training_key = PyUnicode_InternFromString("training");
    module_watch.python_call = module_watch.module_class->tp_call;
  }
  module_watch.is_on = true;
  module_watch.sees_ops = sees_ops;
  swap_call_slots(module_class, module_watch.python_call, call_module);
}

}  // namespace

void bind_module_calls(nb::module_& module) {
  module.def("watch_module_calls", watch_module_calls);
  module.def(
      "tell_outermost_calls",
      [](const nb::object& tell) {
        Py_XDECREF(std::exchange(module_watch.before_outermost, tell.is_none() ? nullptr : tell.inc_ref().ptr()));
      },
      nb::arg("tell").none());
  module.def("watch_module_class", [](const nb::type_object& type) { watch_class(type); });
  module.def("unwatch_module_calls", [] {
    if (std::exchange(module_watch.is_on, false))
      swap_call_slots(module_watch.module_class, call_module, module_watch.python_call);
  });
}

}  // namespace opscope::python
