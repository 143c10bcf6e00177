# One stub file for each part of the core; core/module/module.c joins the parts into one module.
# ruff: noqa: F403
from hprof.native.stubs.base import *
from hprof.native.stubs.code import *
from hprof.native.stubs.guard import *
from hprof.native.stubs.recorder import *
from hprof.native.stubs.sampler import *
from hprof.native.stubs.service import *
from hprof.native.stubs.snapshot import *
from hprof.native.stubs.spaces import *
from hprof.native.stubs.stacks import *
