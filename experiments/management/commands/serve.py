import errno
import os
import signal
import threading
import webbrowser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection
from filelock import FileLock, Timeout

from engine.simulation import is_compiled
from experiments.accounts.links import sign_in_path
from experiments.management.processes import Child, migrate, whole_number
from experiments.management.users import DEFAULT_PORT, address_file, owner, site_address
from experiments.management.web_server import web_server

HOST = "127.0.0.1"


class Command(BaseCommand):
    help = "Run the site, a Celery worker and beat, until stopped."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--port", type=whole_number(0, 65535), default=DEFAULT_PORT, help="Default: 8000. 0 takes any free port."
        )
        parser.add_argument("--no-browser", action="store_true", help="Print the sign-in link without opening it.")

    def handle(self, *args: Any, port: int, no_browser: bool, **options: Any) -> None:
        try:
            with FileLock(settings.QUEUELAB_HOME / "serve.lock", timeout=0):
                self._serve(port, no_browser)
        except Timeout:
            raise CommandError(
                f"QueueLab is already running on {settings.QUEUELAB_HOME}, at {site_address()}.\n"
                "`queuelab link` prints a new sign-in link. To run a second, set QUEUELAB_HOME to another folder."
            ) from None

    def _serve(self, port: int, no_browser: bool) -> None:
        server = _bind(port)
        address_file().write_text(f"http://{HOST}:{server.effective_port}")
        migrate()
        link = site_address() + sign_in_path(owner())
        connection.close()
        stop = threading.Event()
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: stop.set())
        compiling = not is_compiled()
        children = [Child("worker"), Child("beat")]
        try:
            threading.Thread(target=server.run, daemon=True).start()
            data = "the database at DATABASE_URL" if os.environ.get("DATABASE_URL") else settings.QUEUELAB_HOME
            self._say(f"QueueLab is running at {site_address()}, with its data in {data}.")
            self._say(f"Sign in with this link, which works once:\n\n    {link}\n\nCtrl-C stops it.")
            if compiling:
                self._say("Compiling the simulator, once for this version. Experiments start when that is done.")
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            while not stop.wait(0.5):
                if compiling and is_compiled():
                    compiling = False
                    self._say("The simulator is ready.")
                for child in children:
                    if news := child.revive():
                        self._say(news)
        finally:
            for child in children:
                child.ask_to_stop()
            for child in children:
                child.wait()

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _bind(port: int) -> Any:
    try:
        return web_server(HOST, port)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise CommandError(
            f"Port {port} {cause}. Choose another with --port N, or any free one with --port 0."
        ) from None
