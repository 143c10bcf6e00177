#include "base/self.h"

HP_THREAD_LOCAL int hp_own_code;
