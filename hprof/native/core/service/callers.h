/* Notices commands such as `hprof snapshot`. The protocol is described in engine/rendezvous.py. */
#pragma once

#include "compat/python.h"

extern PyMethodDef hp_caller_methods[];
