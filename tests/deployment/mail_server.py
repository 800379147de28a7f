"""A mail server on loopback, in plain text or over TLS."""

import socketserver
import ssl
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ssl.SSLError, ConnectionError):  # A client that distrusts the certificate hangs up.
            if self.server.scheme == "smtp+ssl":
                self.start_tls()
            self.say("220 ready")
            while line := self.rfile.readline():
                self.answer(*line.decode().split())

    def answer(self, verb, *arguments):
        needs_tls = self.server.scheme != "smtp" and not isinstance(self.request, ssl.SSLSocket)
        match verb.upper():
            case "EHLO":
                self.say("250-hello", "250 STARTTLS" if needs_tls else "250 AUTH PLAIN")
            case "STARTTLS":
                self.say("220 go on")
                self.start_tls()
            case _ if needs_tls:
                self.say("530 start TLS first")
            case "AUTH":
                self.server.logins.append(tuple(b64decode(arguments[1]).decode().split("\0")[1:]))
                self.say("235 welcome")
            case "DATA":
                self.say("354 go on")
                self.server.messages.append(b"".join(iter(self.rfile.readline, b".\r\n")).decode())
                self.say("250 ok")
            case other:
                self.say("221 bye" if other == "QUIT" else "250 ok")

    def start_tls(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()

    def say(self, *lines):
        self.wfile.write("".join(f"{line}\r\n" for line in lines).encode())


@contextmanager
def mail_server(scheme="smtp", certificate=None):
    """Its `messages` and `logins` are those that it has received."""
    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        server.scheme, server.port, server.messages, server.logins = scheme, server.server_address[1], [], []
        if certificate:
            server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
