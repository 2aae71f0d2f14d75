"""One gRPC call by a client that shares no code with Covol, and has none of its .proto files.

As a program it reads the call from standard input, so that it can run in a host's namespace.
"""

import json
import sys

SERVER_NAME = "cluster.covol.invalid"


def call(host, address, method, request=b"", *, tls=None, metadata=()):
    """Returns the status code's name and the reply. `tls` holds the PEM texts authority and,
    optionally, key and certificate."""
    from testbed import run

    order = {"address": address, "method": method, "request": request.hex(), "tls": tls,
             "metadata": metadata}
    client = run(host.command([sys.executable, __file__]), stdin=json.dumps(order))
    answer = json.loads(client.stdout)
    return answer["code"], bytes.fromhex(answer["reply"])


def text_field(number, text):
    """In Protobuf's encoding; short texts only."""
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def _main():
    import grpc

    order = json.load(sys.stdin)
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", SERVER_NAME)]
    if order["tls"]:
        pem = {name: text.encode() for name, text in order["tls"].items()}
        credentials = grpc.ssl_channel_credentials(pem["authority"], pem.get("key"),
                                                   pem.get("certificate"))
        channel = grpc.secure_channel(order["address"], credentials, options)
    else:
        channel = grpc.insecure_channel(order["address"], options[:1])
    try:
        # On the wire, a plain call is a stream of one message each way.
        replies = channel.stream_stream(order["method"])(
            iter([bytes.fromhex(order["request"])]), timeout=30,
            metadata=[tuple(pair) for pair in order["metadata"]])
        answer = {"code": "OK", "reply": b"".join(replies).hex()}
    except grpc.RpcError as error:
        answer = {"code": error.code().name, "reply": error.details().encode().hex()}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _main()
