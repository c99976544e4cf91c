"""A process that owns a Ray cluster, and adds or removes nodes as its standard input says.

Far nodes start in a mount namespace where another folder covers the driver's disk.
"""

import ctypes
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from ray._private.node import Node
from ray.cluster_utils import Cluster

CLONE_NEWNS = 0x20000


def cover(driver_disk, far_disk):
    """Changes the mounts of this thread alone, and so of the processes that it starts."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS):
        raise OSError("cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--bind", far_disk, driver_disk], check=True)


def main():
    # Even with the dashboard and usage statistics off, this server would call outside hosts.
    Node.start_api_server = lambda *args, **kwargs: None
    far_thread = ThreadPoolExecutor(1, initializer=cover, initargs=sys.argv[1:])
    cluster, nodes = Cluster(shutdown_at_exit=False), {}
    try:
        for line in sys.stdin:
            order = json.loads(line)
            name = order.pop("name")
            if name in nodes:
                cluster.remove_node(nodes.pop(name), allow_graceful=False)
            elif order.pop("far"):
                nodes[name] = far_thread.submit(cluster.add_node, **order).result()
            else:
                nodes[name] = cluster.add_node(**order)
            print(cluster.address, flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
