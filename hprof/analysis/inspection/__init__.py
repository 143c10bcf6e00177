"""Lets plugins look at a dump's objects, name them and give advice: the hook `hprof_inspect`."""
