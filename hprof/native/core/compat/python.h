/* CPython with its internals. Include this first, in place of Python.h.
 * Every test of PY_VERSION_HEX or Py_GIL_DISABLED lives in this folder, behind a name for the behaviour. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

/* It would change mimalloc's structs, and a sanitized core runs in an interpreter that is not. */
#undef _Py_THREAD_SANITIZER

#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif

/* In a free-threaded build, "with the GIL" means with an attached thread state, and other threads run meanwhile.
 * What the GIL is said to guard is guarded by compat/control_lock.h there. */
#ifdef Py_GIL_DISABLED
#define HP_IS_FREE_THREADED 1
#else
#define HP_IS_FREE_THREADED 0
#endif
