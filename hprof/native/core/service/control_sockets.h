/* Notices commands such as `hprof snapshot`: such a caller listens on a socket that it has put at a known path.
 * The protocol is described in engine/control/protocol.py. */
#pragma once

#include "compat/python.h"

extern PyMethodDef hp_control_socket_methods[];
