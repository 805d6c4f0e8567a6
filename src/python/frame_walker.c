#include "python/frame_walker.h"

#include <patchlevel.h>

#if PY_VERSION_HEX < 0x030E0000
#define Py_BUILD_CORE_MODULE
#include <Python.h>
#include <internal/pycore_frame.h>

bool opscope_walk_frames(const void* module_call_code, OpscopeFrameVisitor visit, void* context) {
  const PyThreadState* const thread = PyGILState_GetThisThreadState();
  if (thread == NULL) return true;
#if PY_VERSION_HEX >= 0x030D0000
  _PyInterpreterFrame* frame = thread->current_frame;
#else
  _PyInterpreterFrame* frame = thread->cframe->current_frame;
#endif
  for (; frame != NULL; frame = frame->previous) {
    if (_PyFrame_IsIncomplete(frame)) continue;
#if PY_VERSION_HEX >= 0x030D0000
    const void* const code = frame->f_executable;
#else
    const void* const code = frame->f_code;
#endif
    PyObject* module = code == module_call_code ? frame->localsplus[0] : NULL;
    if (module != NULL && PyCell_Check(module)) module = PyCell_GET(module);
    visit(context, code, module, _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT));
  }
  return true;
}

#else

bool opscope_walk_frames(const void* module_call_code, OpscopeFrameVisitor visit, void* context) {
  (void)module_call_code;
  (void)visit;
  (void)context;
  return false;
}

#endif
