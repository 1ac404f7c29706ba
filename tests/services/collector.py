"""An OTLP endpoint in this process, over HTTP or gRPC, that does with each request what a test says."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc

from tests.services.process import HOST


@contextmanager
def http_collector(handle):
    """Yield the base URL. `handle(path, headers, body)` returns an HTTP status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = handle(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
            with suppress(ConnectionError):  # The exporter may have stopped waiting.
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def grpc_collector(handle):
    """The same over gRPC, with its usual 4 MiB limit. `handle` still answers in HTTP's terms."""
    codes = {401: grpc.StatusCode.UNAUTHENTICATED, 503: grpc.StatusCode.UNAVAILABLE}

    class Handler(grpc.GenericRpcHandler):
        def service(self, call):
            def export(body, context):
                path = "/v1/traces" if "Trace" in call.method else "/v1/metrics"
                if (status := handle(path, dict(call.invocation_metadata), body)) != 200:
                    context.abort(codes[status], "As the test asked")
                return b""

            return grpc.unary_unary_rpc_method_handler(export)

    with ThreadPoolExecutor(4) as threads:
        server = grpc.server(threads, [Handler()])
        port = server.add_insecure_port(f"{HOST}:0")
        server.start()
        try:
            yield f"http://{HOST}:{port}"
        finally:
            server.stop(0).wait()
