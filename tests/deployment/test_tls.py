"""The site behind nginx, set up as the docs show, and its mail over TLS."""

import json
import re
import shutil
import ssl
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, HTTPSHandler, ProxyHandler, Request, build_opener

import pytest

from tests.deployment.mail_server import mail_server
from tests.deployment.services import free_port, is_listening, wait_for
from tests.deployment.site import COMPILE_SECONDS, ROOT
from tests.helpers import SMALL

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
FLAGGED_RUN = """
from tests.schedules.scheduling import new_schedule, run
run(new_schedule(None, require="latency_p95 < 5s", recipients="ada@example.com"))
"""
each_scheme = pytest.mark.parametrize("scheme", ["smtp+tls", "smtp+ssl"])


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """For 127.0.0.1, signed by itself. Its key lies beside it."""
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout queuelab.key -out queuelab.crt"
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / "queuelab.crt"


@pytest.fixture
def public_url(new_site, certificate):
    if not NGINX:
        pytest.skip("nginx is not installed")
    site, port = new_site, free_port()
    url = site.environment["QUEUELAB_URL"] = f"https://127.0.0.1:{port}"
    server = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    server = server.replace("listen 443", f"listen 127.0.0.1:{port}").replace("/etc/ssl", str(certificate.parent))
    server = server.replace("http://127.0.0.1:8000", site.url)
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    alone = "daemon off; master_process off; pid nginx.pid; events {}"
    (site.home / "nginx.conf").write_text(f"{alone} http {{ access_log off; {folders} {server} }}")
    site.start(NGINX, "-p", str(site.home), "-c", "nginx.conf", "-e", "stderr")
    wait_for(lambda: is_listening(port))
    if site.broker:
        site.web()
        site.worker()
    else:
        site.serve()
    return url


class Visitor:
    """Like a browser, it checks the certificate, follows redirects, and sends a secure cookie only over TLS."""

    def __init__(self, certificate, **headers):
        cookies = HTTPCookieProcessor()
        tls = HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        self.opener, self.cookies, self.headers = (
            build_opener(ProxyHandler({}), tls, cookies),
            cookies.cookiejar,
            headers,
        )

    def open(self, url, body=None, **headers):
        try:
            reply = self.opener.open(Request(url, body and body.encode(), self.headers | headers), timeout=60)
        except HTTPError as error:
            reply = error
        with reply:
            reply.text = reply.read().decode()
        return reply

    def submit(self, page, action, origin):
        token = re.search('name="csrfmiddlewaretoken" value="(.*?)"', page.text)[1]
        return self.open(action, urlencode({"csrfmiddlewaretoken": token}), Origin=origin)


def test_a_share_link_is_made_read_and_revoked_through_the_proxy(new_site, public_url, certificate):
    program = Visitor(certificate, Authorization=f"Bearer {new_site.token}")
    owner, stranger = Visitor(certificate), Visitor(certificate)
    experiment = json.loads(program.open(f"{public_url}/api/experiments", json.dumps(SMALL)).text)
    api, sharing = f"{public_url}/api/experiments/{experiment['id']}", f"{experiment['url']}sharing/"
    wait_for(lambda: json.loads(program.open(api).text)["status"] == "done", COMPILE_SECONDS, 0.2)

    assert owner.open(new_site.run("link").stdout.strip()).url == f"{public_url}/"
    assert {cookie.name for cookie in owner.cookies if cookie.secure} == {"queuelab_session", "queuelab_csrf"}
    assert owner.submit(owner.open(sharing), sharing, origin="https://elsewhere.example").status == 403
    page = owner.submit(owner.open(sharing), sharing, origin=public_url)
    (link,) = json.loads(program.open(f"{api}/share-links").text)["items"]
    assert link["url"].startswith(f"{public_url}/share/")
    assert link["url"] in page.text

    shared = stranger.open(link["url"])
    assert (shared.status, shared.url, SMALL["name"] in shared.text) == (200, link["url"], True)
    assert shared.headers["Strict-Transport-Security"].startswith("max-age=31536000")
    beneath = re.findall(r'(?:href|src)="(/(?:share|static)/[^"#]*)', shared.text)
    assert len(beneath) > 10
    assert {stranger.open(public_url + path).status for path in set(beneath)} == {200}
    assert "http://127.0.0.1" not in shared.text
    assert stranger.open(link["url"].removesuffix("/")).url == link["url"]
    assert stranger.open(experiment["url"]).url.startswith(f"{public_url}/sign-in/")

    owner.submit(page, f"{sharing}{link['id']}/revoke/", origin=public_url)
    assert stranger.open(link["url"]).status == 404


def mail_failure_after_a_flagged_run(site, server, **environment):
    site.environment |= {"EMAIL_URL": f"{server.scheme}://ada:p%40ss@127.0.0.1:{server.port}", **environment}
    assert site.token
    finished = site.run("shell", "-c", FLAGGED_RUN)
    assert finished.returncode == 0, finished.stderr
    return site.sql("SELECT mail_failure FROM experiments_scheduledrun")[0][0]


@each_scheme
def test_an_alert_is_mailed_over_tls(new_site, certificate, scheme):
    with mail_server(scheme, certificate) as server:
        failure = mail_failure_after_a_flagged_run(new_site, server, SSL_CERT_FILE=str(certificate))

    assert (failure, server.logins) == ("", [("ada", "p@ss")])
    (message,) = server.messages
    assert "Subject: [QueueLab] Nightly misses a requirement" in message


@each_scheme
def test_a_mail_server_that_is_not_trusted_gets_neither_password_nor_alert(new_site, certificate, scheme):
    with mail_server(scheme, certificate) as server:
        failure = mail_failure_after_a_flagged_run(new_site, server)

    assert "certificate verify failed" in failure
    assert (server.logins, server.messages) == ([], [])
