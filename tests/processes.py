"""Running the project in other processes, as hosts of one job or to be killed."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def start(*arguments, devices=1):
    settings = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], env=os.environ | settings)


def finish(*processes):
    try:
        assert [process.wait(timeout=900) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def loopback_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"
