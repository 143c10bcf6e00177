"""The screen of `hprof top`. Only app.py needs textual."""
