import base64
import ssl
import time

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from adapters import http_client
from adapters.network import transport
from adapters.outcome import Verdict
from content import masking
from tests.adapters.contract import SHORT, send
from tests.adapters.test_mcp import LEDGER, record, seen_by_child
from tests.fakes.http import DROP, HANG, Answer, Raw, Receiver
from tests.fakes.mcp_http import KEY, LedgerOverHttp
from tests.fakes.tinyproxy import Tinyproxy

POST = {"path": "/x", "json": {}}
CREDENTIALS = "sendoff:made-up-proxy-password"


@pytest.fixture(autouse=True)
def _no_proxy_of_the_developers(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def proxy(tmp_path):
    with Tinyproxy(tmp_path, credentials=CREDENTIALS) as proxy:
        yield proxy


@pytest.fixture
def secure(certificates):
    with Receiver(tls=certificates.server) as receiver:
        yield receiver


def test_a_channels_proxy_carries_plain_http_even_to_loopback(build, proxy, receiver):
    adapter = build("http", base_url=f"{receiver.url}/v1", proxy=proxy.url)

    outcome = send(adapter, {"path": "/a b%2F", "query": {"q": "&"}, "headers": {"X-Team": "ops"}, "body": "한"})

    [request] = receiver.requests
    assert outcome.verdict is Verdict.DONE
    assert proxy.requests == [f"POST {receiver.url}/v1/a%20b%2F?q=%26 HTTP/1.1"]
    assert (request.target, request.body.decode()) == ("/v1/a%20b%2F?q=%26", "한")
    assert request.headers["X-Team"] == "ops"
    assert "Proxy-Authorization" not in request.headers


def test_a_proxy_that_hangs_up_after_each_reply_leaves_no_doubt(build, proxy, receiver):
    adapter = build("http", base_url=receiver.url, proxy=proxy.url)
    assert {send(adapter, POST).verdict for _ in range(30)} == {Verdict.DONE}
    assert len(receiver.requests) == 30


def test_https_goes_through_one_tunnel_that_hides_the_requests(build, proxy, secure, certificates, monkeypatch):
    monkeypatch.setattr(http_client, "MAX_IDLE", 1000)
    adapter = build("http", base_url=secure.url, proxy=proxy.url, ca_file=certificates.ca_file)

    assert [send(adapter, POST).verdict for _ in range(2)] == [Verdict.DONE] * 2
    assert proxy.requests == [f"CONNECT 127.0.0.1:{secure.port} HTTP/1.1"]
    assert secure.requests[0].target == "/x"
    assert "Proxy-Authorization" not in secure.requests[0].headers


def test_certificates_are_verified_through_a_tunnel(build, proxy, secure):
    outcome = send(build("http", base_url=secure.url, proxy=proxy.url), POST)
    assert (outcome.verdict, secure.requests) == (Verdict.DENIED, [])
    assert "certificate" in outcome.detail


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_nothing_is_sent_when_the_proxy_is_down(build, receiver, dead_port, scheme):
    url = f"{scheme}://127.0.0.1:{receiver.port}"
    outcome = send(build("http", base_url=url, proxy=f"http://{CREDENTIALS}@127.0.0.1:{dead_port}"), POST)

    assert (outcome.verdict, receiver.requests) == (Verdict.UNREACHABLE, [])
    assert f"through the proxy 127.0.0.1:{dead_port}" in outcome.detail
    assert "password" not in outcome.detail


def test_a_tunnel_to_a_server_that_is_down_is_not_sent_but_a_forwarded_5xx_is_unknown(build, proxy, dead_port):
    tunnelled = send(build("http", base_url=f"https://127.0.0.1:{dead_port}", proxy=proxy.url), POST)
    forwarded = send(build("http", base_url=f"http://127.0.0.1:{dead_port}", proxy=proxy.url), POST)

    assert tunnelled.verdict is Verdict.UNREACHABLE
    assert "Unable to connect" in tunnelled.detail
    assert forwarded.verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("credentials", ["", "sendoff:wrong@"])
def test_a_refused_sign_in_at_the_proxy_is_for_the_owner(build, proxy, receiver, scheme, credentials):
    url = f"{scheme}://127.0.0.1:{receiver.port}"
    outcome = send(build("http", base_url=url, proxy=f"http://{credentials}127.0.0.1:{proxy.port}"), POST)
    assert (outcome.verdict, receiver.requests) == (Verdict.DENIED, [])


def test_a_tunnel_that_the_proxy_forbids_is_reported_by_the_probe(build, tmp_path, secure):
    with Tinyproxy(tmp_path, "ConnectPort 443") as proxy:
        outcome = build("http", base_url=secure.url, proxy=proxy.url).probe(time.monotonic() + 30)
    assert outcome.verdict is Verdict.DENIED
    assert "403 Access violation" in outcome.detail


@pytest.mark.parametrize(
    "step",
    [DROP, HANG, 502, Raw(b"nonsense\r\n\r\n"), Raw(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 50_000, pace=0.01), 200],
    ids=["dropped", "silent", "502", "garbled", "trickled", "no TLS behind it"],
)
def test_no_failure_of_connect_leaves_doubt(build, receiver, secure, step, monkeypatch):
    handler = receiver._server.RequestHandlerClass
    monkeypatch.setattr(handler, "do_CONNECT", handler.do_POST, raising=False)
    receiver.script("", step)

    outcome = send(build("http", base_url=secure.url, proxy=receiver.url), POST, seconds=2 * SHORT)

    assert (outcome.verdict, secure.requests) == (Verdict.UNREACHABLE, [])


@pytest.mark.parametrize("step", [DROP, HANG, Raw(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 50_000, pace=0.01)])
def test_a_reply_lost_in_a_tunnel_is_unknown_and_not_repeated(build, proxy, secure, certificates, step):
    secure.script("/x", step)
    adapter = build("http", base_url=secure.url, proxy=proxy.url, ca_file=certificates.ca_file)
    assert send(adapter, POST, seconds=2).verdict is Verdict.UNKNOWN
    assert len(secure.requests) == 1


def test_the_probe_says_how_far_it_got(build, proxy, receiver, secure, certificates):
    def probed(url):
        return build("http", base_url=url, proxy=proxy.url, ca_file=certificates.ca_file).probe(time.monotonic() + 30)

    assert f"Connected to 127.0.0.1:{secure.port} through the proxy 127.0.0.1:{proxy.port}" in probed(secure.url).detail
    assert f"127.0.0.1:{receiver.port} and credentials were not tried" in probed(receiver.url).detail


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy"])
def test_plain_http_follows_the_environment(build, proxy, receiver, monkeypatch, variable):
    monkeypatch.setenv(variable, proxy.url)
    assert send(build("http", base_url=f"http://crm.example.test:{receiver.port}"), POST).verdict is Verdict.DONE
    assert receiver.requests[0].headers["Host"] == f"crm.example.test:{receiver.port}"


def test_https_follows_the_environment(build, proxy, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("crm.example.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    with Receiver(tls=context) as server:
        proxy.ports[443] = server.port
        outcome = send(build("http", base_url="https://crm.example.test", ca_file=str(tmp_path / "ca.pem")), POST)
    assert outcome.verdict is Verdict.DONE
    assert proxy.requests == ["CONNECT crm.example.test:443 HTTP/1.1"]
    assert server.requests[0].headers["Host"] == "crm.example.test"


def test_loopback_is_reached_directly(build, receiver, dead_port, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{dead_port}")
    assert send(build("http", base_url=receiver.url), POST).verdict is Verdict.DONE


def test_a_channels_proxy_overrides_the_environment(build, proxy, receiver, dead_port, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{dead_port}")
    monkeypatch.setenv("NO_PROXY", "*")
    adapter = build("http", base_url=f"http://crm.example.test:{receiver.port}", proxy=proxy.url)
    assert send(adapter, POST).verdict is Verdict.DONE


def test_an_unusable_variable_is_named_and_not_bypassed(build, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://{CREDENTIALS}@127.0.0.1:1080")
    outcome = send(build("http", base_url="https://crm.example.test"), POST)
    assert outcome.verdict is Verdict.DENIED
    assert "HTTPS_PROXY must be an http:// URL" in outcome.detail
    assert "made-up" not in outcome.detail


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        *(("", host, True) for host in ("localhost", "LocalHost.", "a.localhost", "127.8.0.1", "127.1", "::1")),
        *(("", host, True) for host in ("::ffff:127.0.0.1", "0.0.0.0")),
        *(("", host, False) for host in ("localhost.example.test", "127.0.0.1.example.test", "notlocalhost")),
        ("*", "crm.example.test", True),
        ("a.test, *", "192.0.2.7", True),
        *((entry, "crm.example.test", True) for entry in ("example.test", ".example.test", "*.example.test")),
        *((entry, "crm.example.test", True) for entry in ("a.test, CRM.Example.test", "a.test example.test:443")),
        *((entry, "crm.example.test", False) for entry in ("ample.test", "example.test:8443", ",", ".", "crm")),
        *((entry, "192.0.2.7", True) for entry in ("192.0.2.7", "192.0.2.7:443", "192.0.2.1/24")),
        *((entry, "192.0.2.7", False) for entry in ("2.7", "192.0.3.0/24", "2001:db8::/32", "192.0.2.0/99")),
        *((entry, "2001:db8::7", True) for entry in ("2001:db8::7", "[2001:db8::7]:443", "2001:db8::/32")),
    ],
)
def test_which_hosts_are_reached_directly(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (transport.proxy_from_environment("https", host, 443) is None) == is_direct


def test_each_scheme_has_its_own_variable_and_lower_case_wins(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://upper.example.test")
    monkeypatch.setenv("https_proxy", "http://lower.example.test:3128/")
    assert str(transport.proxy_from_environment("https", "crm.example.test", 443)) == "lower.example.test:3128"
    assert transport.proxy_from_environment("http", "crm.example.test", 80) is None


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab1.:/[]*@%, ", max_size=14))
def test_any_text_is_a_proxy_or_a_clear_error_and_any_no_proxy_is_read(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HTTP_PROXY", f"http://{text}")
        patch.setenv("NO_PROXY", text)
        for host in ("crm.example.test", "192.0.2.7"):
            try:
                proxy = transport.proxy_from_environment("http", host, 80)
            except transport.UnusableProxy as error:
                assert str(error) == f"HTTP_PROXY {transport.NOT_A_PROXY}"
            else:
                assert proxy is None or (proxy.host and 0 < proxy.port < 65536)


def test_credentials_are_percent_decoded():
    header = transport.parse_proxy("http://corp%5Cmira:p%40ss@proxy.example.test").headers["Proxy-Authorization"]
    assert base64.b64decode(header.removeprefix("Basic ")) == b"corp\\mira:p@ss"


@pytest.mark.parametrize("url", ["", "a.test:3128", "socks5://a.test", "http://a.test/x", "http://u:hunter2/@a.test"])
def test_a_bad_proxy_is_refused(build, receiver, url):
    with pytest.raises(ValidationError) as refusal:
        build("http", base_url=receiver.url, proxy=url)
    assert refusal.value.errors()[0]["msg"].endswith(transport.NOT_A_PROXY)


def test_a_proxy_that_repeats_its_credentials_does_not_reveal_them(build, receiver):
    url = f"http://{CREDENTIALS}@127.0.0.1:{receiver.port}"
    masking.remember([url])
    receiver.script("", Answer(407, b"Wrong: made-up-proxy-password", {"Content-Type": "text/plain"}))
    outcome = send(build("http", base_url="http://crm.example.test", proxy=url), POST)
    assert "Wrong" in outcome.detail
    assert "made-up-proxy-password" not in outcome.detail + outcome.reply


def test_the_proxy_is_no_part_of_the_destination(build, receiver):
    direct, proxied = build("http", base_url=receiver.url), build("http", base_url=receiver.url, proxy="http://a.test")
    assert direct.destination() == proxied.destination()


def test_an_mcp_server_is_reached_through_the_channels_proxy(build, proxy):
    with LedgerOverHttp() as server:
        adapter = build("mcp", url=f"{server.url}/mcp", headers={"Authorization": KEY}, proxy=proxy.url)
        assert send(adapter, record()).verdict is Verdict.DONE
        assert len(proxy.requests) == len(server.requests)


def test_an_mcp_server_that_sendoff_starts_gets_the_proxy_variables(build, adapter_home, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example.test:3128")
    build("mcp", command=LEDGER).accept(record())
    assert seen_by_child(adapter_home)["HTTPS_PROXY"] == "http://proxy.example.test:3128"
