"""Brings the core's events to plugins on the pump, which is the thread that hprof runs Python on."""
