"""`meter.py SECONDS COMMAND...` runs the command for at most that long, and then prints a last
line with its exit status, its wall and processor seconds, and its peak memory in bytes.

A process's peak memory counts that of the one that started it, so this small one stands between.
"""

import os
import signal
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    child = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(int(sys.argv[1]))
    _, status, usage = os.wait4(child, 0)
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\n{os.waitstatus_to_exitcode(status)} {wall} {cpu} {peak}")
