"""Work that does little but call malloc, through SQLite. Prints its CPU seconds.

Usage: python native_heavy.py (native | python), for what is sampled.
"""

import sqlite3
import sys
import time

import hprof

with hprof.start({"sampling.native": sys.argv[1] == "native"}):
    database = sqlite3.connect(":memory:", cached_statements=0)
    database.execute("create table users (id integer primary key, name text)")
    began = time.process_time()
    for number in range(40_000):
        database.execute(f"insert into users select {number}, upper('user' || {number})")
    print(time.process_time() - began)
