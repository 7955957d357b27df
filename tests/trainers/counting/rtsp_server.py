"""A minimal RTSP camera on loopback, which sends H.264 over TCP and requires a password."""

import base64
import math
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av

CREDENTIALS = "farm:hunter2"
RTP_CLOCK_HZ = 90_000
SDP = "v=0\r\ns=gate\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


class RtspSession:
    def __init__(self, connection):
        self._connection, self._sequence_number = connection, 0

    def negotiate_playback(self):
        """Answer requests, and return True after PLAY or False if the client disconnects."""
        with self._connection.makefile("r", newline="\r\n") as requests:
            while request := "".join(iter(lambda: requests.readline().removeprefix("\r\n"), "")):
                status, headers, body = "200 OK", "Session: 1", ""
                if base64.b64encode(CREDENTIALS.encode()).decode() not in request:
                    status, headers = "401 Unauthorized", 'WWW-Authenticate: Basic realm="gate"'
                elif request.startswith("DESCRIBE"):
                    headers, body = "Content-Type: application/sdp", SDP
                elif request.startswith("SETUP"):
                    headers += "\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
                lines = f"RTSP/1.0 {status}", re.search(r"CSeq: \d+", request)[0], headers
                response = "\r\n".join([*lines, f"Content-Length: {len(body)}", "", body])
                self._connection.sendall(response.encode())
                if request.startswith("PLAY") and status == "200 OK":
                    return True
        return False

    def send_video(self, path, start_s=0, clock_origin_s=-math.inf):
        """Send a raw H.264 file, one NAL unit per RTP packet.

        It is sent as fast as the client reads, or in real time from `clock_origin_s` on the monotonic clock.
        """
        with av.open(path) as container:
            fps = container.streams.video[0].codec_context.framerate
            for index, packet in enumerate(packet for packet in container.demux() if packet.size):
                time.sleep(max(0, clock_origin_s + start_s + index / fps - time.monotonic()))
                units = re.split(b"\0?\0\0\1", bytes(packet))[1:]
                for unit in units:
                    self._sequence_number = (self._sequence_number + 1) % 2**16
                    timestamp = round((start_s + index / fps) * RTP_CLOCK_HZ) % 2**32
                    marker_and_type = 96 + 128 * (unit is units[-1])
                    rtp = struct.pack(">BBHII", 0x80, marker_and_type, self._sequence_number, timestamp, 1)
                    self._connection.sendall(struct.pack(">cBH", b"$", 0, len(rtp + unit)) + rtp + unit)


@contextmanager
def serve_rtsp(play_session):
    """Yield the server's host and port. `play_session(session)` runs once for each connection."""

    def accept_clients():
        while not stopped.is_set():
            with suppress(OSError), server.accept()[0] as connection:
                if (session := RtspSession(connection)).negotiate_playback():
                    play_session(session)

    stopped = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.05)
        threading.Thread(target=accept_clients, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.getsockname()[1]}"
        finally:
            stopped.set()


def wait_until(predicate, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not predicate():
        assert time.monotonic() < deadline_s, f"the condition was still false after {timeout_s} s"
        time.sleep(0.01)
