/* A program may count on getting the lowest free descriptor, as in close(0) and open("/dev/null"). */
#pragma once

/* Above the numbers that programs count on getting, yet within the kernel's first descriptor table. */
#define HP_LOWEST_DESCRIPTOR 40

#ifdef Py_PYTHON_H
extern PyMethodDef hp_file_methods[];
#endif
