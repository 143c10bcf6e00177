"""What runs in the profiled process.

The files here are the profiler's life cycle, and the `Context` that is all that its parts see of it. The
parts are in the folders, which import only from those after them: control, embedding, oom, snapshot,
sampling, delivery, process.
"""
