"""A ProxyCommand for a slow link to a port on loopback: `throttle.py PORT slow-KBITS-ROUND_TRIP_MS COUNT_FILE`."""

import os
import queue
import socket
import sys
import threading
import time

port, (_, kbits, round_trip), count_file = int(sys.argv[1]), sys.argv[2].split("-"), sys.argv[3]
server = socket.create_connection(("127.0.0.1", port))
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
count = os.open(count_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)


def carry(source, target):
    on_the_way = queue.SimpleQueue()

    def take():
        free_at = 0.0
        while data := os.read(source, 4096):
            free_at = max(free_at, time.monotonic()) + 8 * len(data) / (1000 * int(kbits))
            on_the_way.put((free_at + int(round_trip) / 2000, data))
        on_the_way.put((0, b""))

    threading.Thread(target=take, daemon=True).start()
    carried = 0
    while (item := on_the_way.get())[1]:
        time.sleep(max(item[0] - time.monotonic(), 0))
        carried += os.write(target, item[1])
        if target == 1:
            os.pwrite(count, b"%20d" % carried, 0)
    os._exit(0)


threading.Thread(target=carry, args=(0, server.fileno()), daemon=True).start()
carry(server.fileno(), 1)
