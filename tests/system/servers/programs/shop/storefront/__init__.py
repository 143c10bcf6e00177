"""The Django project. A quote is remembered, and never forgotten."""
