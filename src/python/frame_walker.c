#include "python/frame_walker.h"

#include <patchlevel.h>

#if PY_VERSION_HEX < 0x030F0000
#define Py_BUILD_CORE_MODULE
#include <Python.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#define OBJECT_OF(reference) PyStackRef_AsPyObjectBorrow(reference)
#else
#include <internal/pycore_frame.h>
#define OBJECT_OF(reference) (reference)
#endif

const void* opscope_innermost_frame(void) {
  const PyThreadState* const thread = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX >= 0x030D0000
  return thread == NULL ? NULL : thread->current_frame;
#else
  return thread == NULL ? NULL : thread->cframe->current_frame;
#endif
}

void opscope_walk_frames(const void* outer, const void* module_call_code, OpscopeFrameVisitor visit, void* context) {
  _PyInterpreterFrame* frame = (_PyInterpreterFrame*)opscope_innermost_frame();
  for (; frame != NULL && frame != outer; frame = frame->previous) {
    if (_PyFrame_IsIncomplete(frame)) continue;
#if PY_VERSION_HEX >= 0x030D0000
    const void* const code = OBJECT_OF(frame->f_executable);
#else
    const void* const code = frame->f_code;
#endif
    PyObject* module = code == module_call_code ? OBJECT_OF(frame->localsplus[0]) : NULL;
    if (module != NULL && PyCell_Check(module)) module = PyCell_GET(module);
    visit(context, code, module, _PyInterpreterFrame_LASTI(frame) * (int)sizeof(_Py_CODEUNIT));
  }
}

#else

const void* opscope_innermost_frame(void) { return 0; }

void opscope_walk_frames(const void* outer, const void* module_call_code, OpscopeFrameVisitor visit, void* context) {}

#endif
