import re
import subprocess
import sys
from pathlib import Path

import pytest

from adapters.registry import adapter_class
from tests.adapters.contract import RemoteContract, Rig
from tests.fakes.http import DROP, HANG

ROOT = Path(__file__).parents[2]


@pytest.fixture
def installed_example(tmp_path, monkeypatch):
    """The adapter in docs/channels.md, as a package that pip has installed."""
    manual = (ROOT / "docs" / "channels.md").read_text().partition("## Writing an adapter")[2]
    (tmp_path / "sendoff_pager.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    (record := tmp_path / "sendoff_pager-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: sendoff-pager\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[sendoff.adapters]\npager = sendoff_pager:PagerAdapter\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("sendoff_pager", None)


class TestAnAdapterFromAnotherPackage(RemoteContract):
    @pytest.fixture
    def rig(self, installed_example, build, receiver, dead_port):
        def answer(request):
            return (receiver.next_step(request) or 200) if request.headers["Authorization"] == "Bearer right" else 401

        def arrivals(marker):
            taken = [request for request in receiver.requests if request.headers["Authorization"] == "Bearer right"]
            return sum(marker in request.json["text"] for request in taken)

        receiver.answer = answer
        return Rig(
            build("pager", url=receiver.url, token="right"),
            lambda marker: {"text": marker},
            secrets=["right"],
            arrivals=arrivals,
            lose_reply=lambda: receiver.script("/pages", DROP),
            hang=lambda: receiver.script("/pages", HANG),
            unreachable=build("pager", url=f"http://127.0.0.1:{dead_port}", token="right"),
            unauthorised=build("pager", url=receiver.url, token="wrong"),
        )


def test_an_unknown_name_lists_the_choices(installed_example):
    with pytest.raises(ValueError, match=r"no adapter 'fax'; choose from agent, .*pager, .*smtp"):
        adapter_class("fax")


def test_loading_an_adapter_imports_no_heavy_library():
    names = "adapters.http.adapter, adapters.file.adapter, adapters.agent.adapter, adapters.twilio.adapter, "
    names += "adapters.mail.smtp, adapters.mail.resend"
    code = f"import sys, {names}; print(*sorted({{'django', 'jsonschema'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True).stdout.strip() == b""
