"""Installs the shop of tests/system/servers, serves it, and keeps it under a steady load."""
