import ssl
from types import SimpleNamespace

import pytest
import trustme

from adapters.base import Site
from adapters.registry import adapter_class
from content import masking
from content.secrets.credentials import Credentials
from tests.fakes.http import Receiver, refusing_socket


@pytest.fixture(autouse=True)
def _own_masking_state(monkeypatch):
    monkeypatch.setattr(masking, "_key", b"test")
    monkeypatch.setattr(masking, "_credentials", Credentials())


@pytest.fixture
def adapter_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    return home


@pytest.fixture
def build(adapter_home):
    """Makes an adapter from the keys of a channel."""
    made = []

    def build(adapter, public_url="https://gate.example.test", **keys):
        kind = adapter_class(adapter)
        made.append(kind(kind.settings_model.model_validate(keys), Site("test", adapter_home, public_url)))
        return made[-1]

    yield build
    for adapter in made:
        adapter.close()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def dead_port():
    with refusing_socket() as sock:
        yield sock.getsockname()[1]


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """`server` is a context for 127.0.0.1, `misnamed` one for another host; `ca_file` vouches for both."""
    authority, ca_file = trustme.CA(), tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)

    def context(*names):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(*names).configure_cert(context)
        return context

    return SimpleNamespace(server=context("127.0.0.1"), misnamed=context("other.example.test"), ca_file=str(ca_file))
