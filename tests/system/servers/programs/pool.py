"""Serves the requests of the web services, one a line, from a pool. The argument is its start method."""

import json
import multiprocessing
import sys

from service import handle

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        for line in sys.stdin:
            print(json.dumps(pool.apply(handle, [int(line)])), flush=True)
        pool.close()
        pool.join()
