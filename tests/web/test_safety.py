import asyncio
import json
import socket
from collections import Counter
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from streamsfa.service.config.loading import WebSettings
from streamsfa.web import connections, pacing
from streamsfa.web.server import serve
from tests.web.browser import DEADLINE
from tests.web.site import Site

TOKEN = "a-token-made-for-this-test"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    (folder / "token").write_text(TOKEN + "\n")
    with Site(folder, web='token_file = "token"').running() as site:
        yield site


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),
        ({"Host": "[::1]:8750"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_only_local_names_and_the_dashboards_own_pages_are_served(plant, headers, status):
    assert plant.client.get("/api/fleet", headers=headers).status_code == status


def test_another_sites_form_presses_no_button(plant):
    headers = {"Origin": "http://other.example"}
    assert plant.client.post("/api/rebaseline?asset=healthy", headers=headers).status_code == 403
    assert plant.get("/api/asset", asset="healthy")["status"] == "ok"


def test_the_policy_allows_no_inline_code_and_no_framing(plant):
    policy = plant.client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["/", "/api/fleet", "/metrics", "/healthz", "/static/style.css"])
def test_with_a_token_every_path_needs_it(locked, path):
    def status(**options):
        return locked.client.get(path, **options).status_code

    assert status() == status(auth=("", "wrong")) == 401
    assert status(headers={"Authorization": b"Basic \xff"}) == 401
    assert status(headers={"Authorization": f"Bearer {TOKEN}x"}) == 401
    assert status(headers={"Authorization": f"Bearer {TOKEN}", "Host": "edge.example"}) == 200
    assert status(auth=("anyone", TOKEN)) == 200
    assert status(auth=("", TOKEN), headers={"Origin": "http://other.example"}) == 403


def test_a_browser_gets_in_with_the_token_as_its_password(locked, browser):
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        page = context.new_page()
        page.goto(locked.address)
        page.get_by_text("Waiting for data").wait_for()


def test_a_busy_port_is_named(plant):
    taken = WebSettings(listen=plant.address.removeprefix("http://"))
    with (
        pytest.raises(OSError, match=rf"cannot listen on .*:{taken.port}"),
        serve(plant.daemon, taken),
    ):
        pass


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HTTP/1.1\r\n", b"GET /static/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n"],
    ids=["silent", "half a request", "never reads its answer"],
)
def test_stalled_clients_hold_up_no_rows_and_lock_nobody_out(site, monkeypatch, sent):
    monkeypatch.setattr(connections, "MOST", 8)
    address = site.client.base_url.host, site.client.base_url.port
    with ExitStack() as stack:
        stalled = []
        for _ in range(3 * connections.MOST):
            stalled.append(stack.enter_context(socket.create_connection(address, DEADLINE)))
            stalled[-1].sendall(sent)
        site.write("pump", 100)
        site.settle()
        with urlopen(f"{site.address}/api/fleet", timeout=DEADLINE) as answer:
            assert json.load(answer)["assets"][0]["seq"] == 100
        with suppress(ConnectionResetError):
            while stalled[0].recv(1 << 20):  # which times out, unless it has been closed
                pass


@pytest.mark.parametrize(
    ("engine_busy", "share"),
    [(True, pacing.SHARE), (False, pacing.BURST / (pacing.BURST + pacing.GLANCE))],
)
def test_a_busy_client_gets_the_processor_only_when_the_engine_is_idle(
    monkeypatch, engine_busy, share
):
    """On counted clocks, so that the machine's load does not matter. A request costs 10 ms."""
    spent = Counter()

    async def sleep(seconds):
        spent.update(wall=seconds, process=seconds * engine_busy)

    async def app(scope, receive, send):
        spent.update(wall=0.01, process=0.01, thread=0.01)

    clocks = SimpleNamespace(
        monotonic=lambda: spent["wall"],
        process_time=lambda: spent["process"],
        thread_time=lambda: spent["thread"],
    )
    monkeypatch.setattr(pacing, "time", clocks)
    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(Lock=asyncio.Lock, sleep=sleep))
    paced = pacing.Pacing(app)
    for _ in range(500):
        with pytest.raises(StopIteration):  # nothing in it really waits
            paced({"path": "/api/fleet"}, None, None).send(None)
    assert spent["thread"] / spent["wall"] == pytest.approx(share, rel=0.1)
