"""Prints the brief report of the dump that is its argument. `hprof top` runs this as another process."""

import sys

from hprof.errors import Error
from hprof.report import text
from hprof.report.dump import account_of, load
from hprof.report.story import story_of

if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(text.render(story_of(account_of(load(sys.argv[1]))), brief=True).encode())
    except Error as error:
        sys.exit(str(error))
