"""The shim and the server under callers that hold connections or send too much.

idle    filter on 1,000 nodes, alone and beside 10,000 idle connections
large   the peak memory of both programs under calls of 100 MiB, and the small calls meanwhile
"""

import argparse
import contextlib
import json
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

from figures import HttpCalls, memory_mib, scratch, spread
from harness import objects
from harness.api import Json
from harness.certificates import Authority, Secret
from harness.crowds import many_connections
from harness.processes import Processes
from harness.programs import Server, Shim

SIZE = 100 << 20
NAMES = [f"node-{index:04}" for index in range(1000)]
POD = objects.pod("p", mib=1000)
POD["metadata"]["uid"] = "uid-p"
FILTER = json.dumps({"Pod": POD, "NodeNames": NAMES}).encode()


def start(processes: Processes) -> tuple[Server, Shim]:
    server = Server(processes)
    server.apply(*(objects.hami_node(name, 8) for name in NAMES), POD)
    shim = Shim(processes, server.address)
    shim.wait_until_ready()
    return server, shim


def time_filter(shim: Shim, calls: int = 3000) -> str:
    with contextlib.closing(HttpCalls(shim.port)) as client:
        for _ in range(calls):
            assert len(client.post("/extender/filter", FILTER)["NodeNames"]) == 1
    return spread(client.seconds)


def idle(count: int = 10_000) -> None:
    probe = b"GET /healthz HTTP/1.1\r\nHost: shim\r\n\r\n"
    with scratch() as processes:
        server, shim = start(processes)
        print(f"filter alone: {time_filter(shim)}")
        for what, sent in {"silent": b"", "used once": probe}.items():
            with many_connections(shim.port, count) as peers:
                for peer in peers:
                    peer.sendall(sent)
                times = time_filter(shim)
                print(f"beside {count} connections, {what}: {times}; {memory_mib(shim.process):.0f} MiB")

        authority = Authority(processes.folder / "authority")
        flags = Secret(processes.folder / "serving", authority.server(), authority).serving_flags(
            mutual=False
        )
        tls = authority.context()
        shim = Shim(processes, server.address, *flags, tls=tls)
        with contextlib.ExitStack() as stack:
            for _ in range(count):
                plain = socket.create_connection(("127.0.0.1", shim.port))
                stack.enter_context(tls.wrap_socket(plain, server_hostname="127.0.0.1")).sendall(probe)
            assert len(shim.post("/extender/filter", json.loads(FILTER))["NodeNames"]) == 1
            print(f"beside {count} TLS connections, used once: answered; {memory_mib(shim.process):.0f} MiB")


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def filled(call: Json, item: bytes) -> bytes:
    """The call, with its one "FILL" replaced by as many items as make it 100 MiB."""
    return compact(call).replace(b'"FILL"', b",".join([item] * (SIZE // (len(item) + 1))))


def whole_node() -> bytes:
    node = objects.hami_node("new", 8)
    image = {"names": ["registry.example/team/image@sha256:" + "0" * 64, "registry.example/team/image:v1"]}
    node["status"]["images"] = [image | {"sizeBytes": 123456789}] * 50
    return compact(node)


def field(number: int, payload: bytes) -> bytes:
    """A text or a message, as protobuf writes it."""
    length, head = len(payload), bytearray([number << 3 | 2])
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes(head) + bytes([length]) + payload


def http_shapes() -> Iterator[tuple[str, str, bytes]]:
    names, nodes = {"Pod": POD, "NodeNames": ["FILL"]}, {"Pod": POD, "Nodes": {"items": ["FILL"]}}
    yield "short names", "/extender/filter", filled(names, b'"node-0001"')
    yield "long names", "/extender/filter", filled(names, compact("n" * 1100))
    yield "whole nodes", "/extender/filter", filled(nodes, whole_node())
    yield "whole nodes, fit", "/extender/fit", filled(nodes, whole_node())
    huge = {"Pod": POD | {"extra": ["FILL"]}, "NodeNames": NAMES}
    yield "a pod of texts", "/extender/filter", filled(huge, compact("x" * 1000))
    yield "a pod of numbers", "/extender/filter", filled(huge, b"0")
    volcano = {"task": {"UID": "uid-p", "Status": 1, "Pod": POD}, "nodes": ["FILL"]}
    yield "Volcano's nodes", "/volcano/prioritize", filled(
        volcano, b'{"Name":"node-0001","Node":%s}' % whole_node()
    )
    yield "Volcano, brackets", "/volcano/prioritize", filled(volcano | {"nodes": None, "x": ["FILL"]}, b"[]")


def grpc_shapes() -> Iterator[tuple[str, str, bytes]]:
    def candidates(item: bytes) -> bytes:
        return field(1, field(2, compact(POD))) + field(2, item * (SIZE // len(item)))

    yield "empty names", "Scheduler/Filter", candidates(field(1, b""))
    yield "long names", "Scheduler/Filter", candidates(field(1, b"n" * 1100))
    yield "whole nodes", "Scheduler/Filter", candidates(field(2, whole_node()))
    yield "a huge pod", "Scheduler/Filter", field(1, field(2, filled(POD | {"extra": ["FILL"]}, b"0")))
    for kind in (b"Other", b"Pod"):
        items = b",".join(b'{"kind":"%s","metadata":{"name":"%d"}}' % (kind, n) for n in range(SIZE // 48))
        yield f"tiny objects of the kind {kind.decode()}", "Cluster/ApplyObjects", field(1, b"[%s]" % items)
    yield "a snapshot", "Cluster/ApplyObjects", field(
        1, filled({"kind": "List", "items": ["FILL"]}, whole_node())
    )


def over_http(server: Server, shim: Shim, path: str, body: bytes) -> str:
    status, text = shim.request("POST", path, body)
    return f"{status} with an error" if status == 200 and "rror" in text[-2000:] else str(status)


def over_grpc(server: Server, shim: Shim, method: str, body: bytes) -> str:
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_receive_message_length", -1),
    ]
    with grpc.insecure_channel(server.address, options) as channel:
        try:
            channel.unary_unary(f"/cardroom.v1.{method}")(body, timeout=120)
            return "OK"
        except grpc.RpcError as error:
            return str(error.code().name)


def flood(count: int, send: Callable[[Server, Shim, str, bytes], str], route: str, body: bytes) -> str:
    with scratch() as processes, ThreadPoolExecutor(count) as pool:
        server, shim = start(processes)
        calls = [pool.submit(send, server, shim, route, body) for _ in range(count)]
        small: Counter[bool] = Counter()
        with contextlib.closing(HttpCalls(shim.port)) as client:
            while not small or not all(call.done() for call in calls):
                small[bool(client.post("/extender/filter", FILTER).get("NodeNames"))] += 1
                time.sleep(0.005)
        return (
            f"shim {memory_mib(shim.process):.0f} MiB, server {memory_mib(server.process):.0f} MiB; "
            f"{dict(Counter(call.result() for call in calls))}; {small[False]} of {small.total()} small "
            f"calls failed, and the slowest took {1000 * max(client.seconds):.0f} ms"
        )


def large(counts: list[int]) -> None:
    for way, send, shapes in (("HTTP", over_http, http_shapes), ("gRPC", over_grpc, grpc_shapes)):
        for shape, route, body in shapes():
            for count in counts:
                print(f"{count} over {way}, {shape}: {flood(count, send, route, body)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["idle", "large"])
    parser.add_argument("--at-once", type=int, nargs="+", default=[4, 32], metavar="N")
    arguments = parser.parse_args()
    if arguments.part != "large":
        idle()
    if arguments.part != "idle":
        large(arguments.at_once)
