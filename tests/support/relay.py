"""What lies between a client and the server: a forwarded port, a slow network, or a serial line with noise on it."""
import os
import queue
import socket
import threading
import time


class Relay:
    """Forwards a loopback port to `target`. A line has `delay` seconds each way, and `baud` if that is not 0."""

    def __init__(self, target=None, delay=0.0, baud=0):
        self.target, self.delay, self.baud = target, delay, baud
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.connections = 0
        self.requests, self.replies = bytearray(), bytearray()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        while True:
            try:
                near = self.listener.accept()[0]
            except OSError:
                return
            far = socket.create_connection(("127.0.0.1", self.target)) if isinstance(self.target, int) else self.target
            self.connections += 1
            for source, sink, record in ((near, far, self.requests), (far, near, self.replies)):
                if sink.family == socket.AF_INET:
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_flight = queue.SimpleQueue()
                threading.Thread(target=self._take, args=(source, in_flight, record), daemon=True).start()
                threading.Thread(target=self._deliver, args=(sink, in_flight), daemon=True).start()

    def _take(self, source, in_flight, record):
        line_free = 0.0
        data = b"start"
        while data:
            try:
                data = source.recv(256 if self.baud else 1 << 20)
            except OSError:
                data = b""
            record += data
            line_free = max(line_free, time.monotonic()) + (10 * len(data) / self.baud if self.baud else 0)
            in_flight.put((line_free + self.delay, data))

    def _deliver(self, sink, in_flight):
        try:
            while (item := in_flight.get())[1]:
                time.sleep(max(0, item[0] - time.monotonic()))
                sink.sendall(item[1])
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass


class NoisyLine:
    """Two terminals, `ends`, joined so that all bytes toward end n pass through `filters[n]`."""

    def __init__(self, *filters):
        self.pairs = [os.openpty(), os.openpty()]
        self.ends = [os.ttyname(terminal) for _, terminal in self.pairs]
        self.threads = [threading.Thread(target=self._carry, args=(self.pairs[1 - n][0], self.pairs[n][0], filters[n]),
                                         daemon=True) for n in (0, 1)]
        for thread in self.threads:
            thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for _, terminal in self.pairs:
            os.close(terminal)
        for thread in self.threads:
            thread.join()
        for master, _ in self.pairs:
            os.close(master)

    @staticmethod
    def _carry(source, sink, damage):
        try:
            while data := os.read(source, 1 << 16):
                os.write(sink, damage(data))
        except OSError:
            pass
