"""The screen of `hprof top`. Only this package needs textual."""
