// Lets Python wrap a method that an extension type defines in C.
//
// Programs keep `apply = MyFunction.apply` from before a recording, and torch.compile knows such methods by identity.
// Every bound copy calls through the one entry of the type's method table, so that entry is what is replaced.
#include <array>

#include "base/error.h"
#include "python/kernels.h"

namespace opscope::python {
namespace nb = nanobind;
namespace {

struct Diverted {
  PyMethodDef original{};
  PyObject* holder = nullptr;  // whose attribute `call` stands in for the method
};

std::array<Diverted, 2> diverted;

template <std::size_t Index>
PyObject* call_with_keywords(PyObject* self, PyObject* args, PyObject* kwargs) {
  const nb::object call = nb::steal(PyObject_GetAttrString(diverted[Index].holder, "call"));
  const nb::object bound = call.is_valid() ? nb::steal(PyMethod_New(call.ptr(), self)) : nb::object();
  return bound.is_valid() ? PyObject_Call(bound.ptr(), args, kwargs) : nullptr;
}

template <std::size_t Index>
PyObject* call_plainly(PyObject* self, PyObject* args) {
  return call_with_keywords<Index>(self, args, nullptr);
}

template <std::size_t Index>
PyCFunction stand_in(int flags) {
  if ((flags & METH_KEYWORDS) == 0) return call_plainly<Index>;
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_with_keywords<Index>));
}

// For good. `holder.call` starts as the method itself, which takes its object or class first.
void divert_method(const nb::object& descriptor, const nb::object& holder) {
  const bool is_of_class = Py_IS_TYPE(descriptor.ptr(), &PyClassMethodDescr_Type);
  const bool is_native = is_of_class || Py_IS_TYPE(descriptor.ptr(), &PyMethodDescr_Type);
  PyMethodDef* const entry = is_native ? reinterpret_cast<PyMethodDescrObject*>(descriptor.ptr())->d_method : nullptr;
  if (entry == nullptr || (entry->ml_flags & METH_VARARGS) == 0 || diverted[1].holder != nullptr)
    throw Error(std::string("this version of torch is not supported: cannot watch ") + nb::repr(descriptor).c_str());
  const bool is_first = diverted[0].holder == nullptr;
  Diverted& slot = diverted[is_first ? 0 : 1];
  slot.original = *entry;
  PyTypeObject* const type = PyDescr_TYPE(descriptor.ptr());
  holder.attr("call") =
      nb::steal(is_of_class ? PyDescr_NewClassMethod(type, &slot.original) : PyDescr_NewMethod(type, &slot.original));
  slot.holder = holder.inc_ref().ptr();
  entry->ml_meth = is_first ? stand_in<0>(entry->ml_flags) : stand_in<1>(entry->ml_flags);
}

}  // namespace

void bind_native_methods(nb::module_& module) { module.def("divert_method", divert_method); }

}  // namespace opscope::python
