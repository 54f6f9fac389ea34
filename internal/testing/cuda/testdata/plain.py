"""Extension modules, lookups by ctypes, threads, forks and child programs."""

import concurrent.futures
import ctypes
import hashlib
import multiprocessing
import sqlite3
import subprocess
import sys


def digest(number):
    return hashlib.sha256(bytes(number)).hexdigest()[:8]


print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchone())
own = ctypes.CDLL(None)
print(own.strlen(b"four"))
# Programs find out in this way whether there is a driver.
print([hasattr(own, name) for name in ("cuInit", "cuMemAlloc_v2", "cuGetProcAddress")])
with multiprocessing.get_context("fork").Pool(2) as processes:
    print(processes.map(digest, range(4)))
with concurrent.futures.ThreadPoolExecutor(4) as threads:
    print(list(threads.map(digest, range(4))))
print(subprocess.check_output([sys.executable, "-c", "print('child')"]))
sys.exit(7)
