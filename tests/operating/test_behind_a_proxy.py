"""A whole installation in a company's network: every service is behind its proxy, and signed by its own authority."""

import ssl
import threading
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from websockets.sync.server import serve

from adapters.network import sockets
from approvals.llm.client import ask
from tests.accounts.steps import MIRA, signed_in_as
from tests.fakes.http import Receiver
from tests.fakes.models import FakeModel
from tests.fakes.oidc import Provider
from tests.fakes.slack import Slack
from tests.fakes.slack_user import SlackUser
from tests.fakes.tinyproxy import Tinyproxy
from tests.helpers import until
from tests.slack.tables import slack_table

PASSWORD = "made-up-proxy-password"


@pytest.fixture
def network(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("*.example.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    with ExitStack() as stack:
        proxy = stack.enter_context(Tinyproxy(tmp_path, credentials=f"sendoff:{PASSWORD}"))

        def host(name, server):
            """Move a fake to https://NAME.example.test, which only the proxy can find."""
            listener = server._server
            listener.socket = tls.wrap_socket(listener.socket, server_side=True, do_handshake_on_connect=False)
            server.url = f"https://{name}.example.test:{server.port}"
            return stack.enter_context(server)

        variables = {"https_proxy": proxy.url, "no_proxy": "", "SSL_CERT_FILE": str(tmp_path / "company.pem")}
        yield SimpleNamespace(proxy=proxy, host=host, tls=tls, variables=variables)


@pytest.fixture
def inside(network, monkeypatch):
    """Puts the test's own process in that network."""
    for name, value in network.variables.items():
        monkeypatch.setenv(name, value)
    sockets.tls_context.cache_clear()
    yield network
    sockets.tls_context.cache_clear()


def hosted_slack(network):
    slack = network.host("slack", Slack())
    slack.api_url = f"{slack.url}/api/"
    fake, plain_url = slack.sockets, slack.sockets.new_url
    fake._server = serve(fake._converse, "127.0.0.1", 0, ssl=network.tls)
    threading.Thread(target=fake._server.serve_forever, daemon=True).start()
    fake.new_url = lambda: plain_url().replace("ws://127.0.0.1", "wss://sockets.example.test")
    return slack


def test_a_card_a_click_a_send_a_callback_and_doctor_all_go_through_the_proxy(network, installation):
    site, slack = installation, hosted_slack(network)
    crm, agent = network.host("crm", Receiver()), network.host("agent", Receiver())
    site.env |= network.variables
    channel = f'[channels.crm]\nadapter = "http"\nbase_url = "{crm.url}"\n'
    site.configure(channel, slack_table(slack, app_token=slack.app_token))
    site.cli("user", "change", MIRA, "--slack-id", "UMIRA")
    site.cli("webhook", "set", "reporter", f"{agent.url}/hook")
    site.start("serve")

    operation = site.submit("crm", {"path": "/notes", "json": {"text": "Hello"}})
    [card] = until(lambda: slack.about("/notes"), "a card")
    SlackUser(slack, slack.sockets.deliver, "UMIRA").press(card, "Approve")
    site.reaches(operation, "sent")
    until(lambda: agent.requests, "a callback")
    report = site.run("doctor").stdout

    assert len(crm.to("/notes")) == 1
    assert set(network.proxy.hosts) == {f"{name}.example.test" for name in ("slack", "sockets", "crm", "agent")}
    assert f"crm.example.test:{crm.port} through the proxy 127.0.0.1:{network.proxy.port}" in report
    assert PASSWORD not in report + site.log()


def test_socket_mode_never_takes_the_proxy_to_loopback(network, installation):
    with Slack() as slack:
        site = installation
        site.env |= {"HTTPS_PROXY": network.proxy.url}
        site.configure(slack_table(slack, app_token=slack.app_token))
        site.start("serve")
        until(lambda: slack.sockets.connections, "a Socket Mode connection")
    assert network.proxy.requests == []


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.slow
def test_a_model_is_asked_through_the_proxy(world, inside, provider):
    model = inside.host("model", FakeModel())
    world.configure(model.table(provider=provider))
    assert ask("local", "Hello", purpose="test").value == "OK"
    assert inside.proxy.hosts == ["model.example.test"]


def test_single_sign_on_goes_through_the_proxy(world, inside, client):
    provider = Provider()
    table = provider.table.replace(provider.url, inside.host("id", provider).url)
    provider.identity = {"sub": "1", "email": MIRA, "email_verified": True}
    world.configure(table)
    client.logout()

    target = client.post("/accounts/oidc/sso/login/").context["target"]
    client.get(provider.consent(dict(parse_qsl(urlsplit(target).query))))

    assert signed_in_as(client) == MIRA
    assert set(inside.proxy.hosts) == {"id.example.test"}
