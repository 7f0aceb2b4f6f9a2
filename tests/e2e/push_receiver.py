"""A stand-in for Pyroscope on loopback. It decodes with Google's protobuf library.

The messages, and the limits that it enforces, are those that docs/push.md lists.
"""

import gzip
import re
import socket
import ssl
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from typing import Any

METHOD = "/push.v1.PusherService/Push"
# Each field is `name:type:number`, and a star makes it repeated.
MESSAGES = {
    "PushRequest": "*series:RawProfileSeries:1",
    "RawProfileSeries": "*labels:LabelPair:1 *samples:RawSample:2",
    "LabelPair": "name:string:1 value:string:2",
    "RawSample": "raw_profile:bytes:1 ID:string:2",
    "Profile": "*sample_type:ValueType:1 *sample:Sample:2 *location:Location:4 "
               "*function:Function:5 *string_table:string:6 time_nanos:int64:9 "
               "duration_nanos:int64:10 period_type:ValueType:11 period:int64:12",
    "ValueType": "type:int64:1 unit:int64:2",
    "Sample": "*location_id:uint64:1 *value:int64:2 *label:Label:3",
    "Label": "key:int64:1 str:int64:2 num:int64:3",
    "Location": "id:uint64:1 address:uint64:3 *line:Line:4",
    "Line": "function_id:uint64:1",
    "Function": "id:uint64:1 name:int64:2",
}


def message_classes() -> dict[str, Any]:
    descriptors, pools, factories = (import_module(f"google.protobuf.{name}") for name in
                                     ("descriptor_pb2", "descriptor_pool", "message_factory"))
    file = descriptors.FileDescriptorProto(name="push.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for text in fields.split():
            member, kind, number = text.lstrip("*").split(":")
            added = message.field.add(name=member, number=int(number))
            added.label = added.LABEL_REPEATED if text[0] == "*" else added.LABEL_OPTIONAL
            if kind in MESSAGES:
                added.type, added.type_name = added.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(added, f"TYPE_{kind.upper()}")
    pool = pools.DescriptorPool()
    pool.Add(file)
    factory = factories.MessageFactory(pool)
    return {name: factory.GetPrototype(pool.FindMessageTypeByName(name)) for name in MESSAGES}


CLASSES = message_classes()


class Pprof:
    def __init__(self, gzipped: bytes) -> None:
        inflated = gzip.decompress(gzipped)
        self.size = len(inflated)
        self.message = CLASSES["Profile"].FromString(inflated)
        self.time: int = self.message.time_nanos
        self.strings: list[str] = list(self.message.string_table)

    def totals(self) -> Counter[tuple[int, tuple[str, ...]]]:
        """For each value type and stack, leaf first. A location without lines shows nothing."""
        names = {function.id: self.strings[function.name] for function in self.message.function}
        frames = {location.id: [names[line.function_id] for line in location.line]
                  for location in self.message.location}
        totals: Counter[tuple[int, tuple[str, ...]]] = Counter()
        for sample in self.message.sample:
            stack = tuple(name for location in sample.location_id for name in frames[location])
            for index, value in enumerate(sample.value):
                totals[index, stack] += value
        return totals


Series = frozenset[tuple[str, str]]


@dataclass
class Upload:
    id: str
    labels: dict[str, str]
    pprof: Pprof
    path: str
    headers: dict[str, str]
    arrived: float = field(default_factory=time.time)
    status: int = 0

    def series(self) -> Counter[Series]:
        """The samples in each series that the server would make: text labels count."""
        strings = self.pprof.strings
        found: Counter[Series] = Counter()
        for sample in self.pprof.message.sample:
            own = {strings[label.key]: strings[label.str] for label in sample.label if label.str}
            found[frozenset((own | self.labels).items())] += sample.value[0]
        return found


def decode(body: bytes, path: str, headers: dict[str, str]) -> Upload:
    assert path.endswith(METHOD) and path.count(METHOD) == 1
    assert headers["content-type"] == "application/proto"
    assert headers["connect-protocol-version"] == "1"
    series, = CLASSES["PushRequest"].FromString(body).series
    sample, = series.samples
    upload = Upload(sample.ID, {label.name: label.value for label in series.labels},
                    Pprof(sample.raw_profile), path, headers)
    message = upload.pprof.message
    assert len(upload.labels) == len(series.labels), "a label is repeated"
    assert upload.labels["__name__"] and upload.labels["service_name"]
    assert str(uuid.UUID(sample.ID)) == sample.ID
    assert upload.pprof.size <= 2 << 20 and len(message.sample) <= 16000
    assert upload.pprof.strings[0] == "" and message.sample_type
    assert all(len(sample.value) == len(message.sample_type) for sample in message.sample)
    for labels in upload.series():
        assert len(labels) <= 30
        for name, value in labels:
            assert re.fullmatch(r"[A-Za-z_.][\w.]*", name) and len(value.encode()) <= 2048
    return upload


@dataclass
class Answer:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: str = ""
    hangs: bool = False  # Until the receiver is closed.


class Receiver:
    """Has its port from the start, but refuses connections until `start()`."""

    def __init__(self) -> None:
        self.answer: Callable[[Upload], Answer] = lambda upload: Answer()
        self.uploads: list[Upload] = []
        self.faults: list[str] = []
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError):
                    super().handle()

            def do_POST(self) -> None:
                receiver._serve(self)

            def log_message(self, format: str, *arguments: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.server_bind()
        self.port: int = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, tls: ssl.SSLContext | None = None) -> None:
        self._server.server_activate()
        if tls:
            listener: socket.socket = self._server.socket
            self._server.socket = tls.wrap_socket(listener, server_side=True,
                                                  do_handshake_on_connect=False)
            self.url = self.url.replace("http:", "https:")
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._server.shutdown()
            self._thread.join()
        self._server.server_close()

    def play(self, *answers: Answer) -> None:
        """Gives these answers in turn, and then takes everything."""
        left = list(answers)
        self.answer = lambda upload: left.pop(0) if left else Answer()

    def taken(self) -> list[Upload]:
        """In order of arrival, and only one for each id."""
        return list({u.id: u for u in list(self.uploads) if u.status == 200}.values())

    def _serve(self, request: BaseHTTPRequestHandler) -> None:
        size = int(request.headers["Content-Length"])
        body = request.rfile.read(size)
        if len(body) < size:  # The sender was killed.
            return
        try:
            upload = decode(body, request.path,
                            {name.lower(): value for name, value in request.headers.items()})
        except Exception as fault:
            self.faults.append(repr(fault))
            answer = Answer(400)
        else:
            answer = self.answer(upload)
            upload.status = 0 if answer.hangs else answer.status
            self.uploads.append(upload)
        if answer.hangs:
            self._closing.wait()
            return
        request.send_response(answer.status)
        for name, value in ({"Content-Type": "application/proto"} | answer.headers).items():
            request.send_header(name, value)
        request.send_header("Content-Length", str(len(answer.body)))
        request.end_headers()
        request.wfile.write(answer.body.encode())
