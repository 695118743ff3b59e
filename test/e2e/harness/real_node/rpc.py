"""gRPC on Unix sockets, with dicts for messages and no generated code."""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, json_format, message_factory

from ..api import Json
from ..processes import tool

Handler = Callable[[Json], Json | Iterator[Json]]


class CallError(Exception):
    """Ends a call with this status and message."""

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


class Protocol:
    """A .proto file of this folder. A request lacks the fields that are zero, and has int64s as strings.

    A reply may have keys that its message lacks; they are dropped.
    """

    def __init__(self, file: str) -> None:
        command = [tool("protoc"), "--descriptor_set_out=/dev/stdout", file]
        compiled = subprocess.check_output(command, cwd=Path(__file__).parent)
        (described,) = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
        self._types = message_factory.GetMessages([described])
        self._methods = {
            f"/{described.package}.{service.name}/{method.name}": method
            for service in described.service
            for method in service.method
        }

    def serve(self, socket: str, handlers: Mapping[str, Handler]) -> grpc.Server:
        """`handlers` go by method name. Any other method gets an empty reply."""
        known = {
            path: self._adapt(method, handlers[method.name])
            for path, method in self._methods.items()
            if method.name in handlers
        }
        empty = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")

        class Router(grpc.GenericRpcHandler):  # type: ignore[misc]
            def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
                return known.get(call.method, empty)

        # A call that stops a container blocks its thread, and a kubelet stops many at once.
        server = grpc.server(ThreadPoolExecutor(64), [Router()])
        server.add_insecure_port(f"unix:{socket}")
        os.chmod(socket, 0o666)  # The kubelet may run as another user.
        server.start()
        return server

    def call(self, socket: str, path: str, request: Json) -> None:
        """Waits for the socket to appear."""
        options = [("grpc.default_authority", "localhost"), ("grpc.max_reconnect_backoff_ms", 200)]
        with grpc.insecure_channel(f"unix:{socket}", options) as channel:
            channel.unary_unary(path)(
                self._encode(self._methods[path].input_type, request), wait_for_ready=True
            )

    def _adapt(self, method: descriptor_pb2.MethodDescriptorProto, handler: Handler) -> grpc.RpcMethodHandler:
        def handle(request: Json, context: grpc.ServicerContext) -> Any:
            try:
                return handler(request)
            except CallError as error:
                context.abort(error.code, str(error))

        streams = method.server_streaming
        adapt = grpc.unary_stream_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
        return adapt(
            handle,
            lambda data: self._decode(method.input_type, data),
            lambda reply: self._encode(method.output_type, reply),
        )

    def _decode(self, type_name: str, data: bytes) -> Json:
        message = self._types[type_name.lstrip(".")].FromString(data)
        return dict(json_format.MessageToDict(message, preserving_proto_field_name=True))

    def _encode(self, type_name: str, fields: Json) -> bytes:
        message = self._types[type_name.lstrip(".")]()
        return bytes(json_format.ParseDict(fields, message, ignore_unknown_fields=True).SerializeToString())
