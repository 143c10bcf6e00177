"""Serves the same requests as the web services, one a line, from a pool that the argument says how to start."""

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
