"""Web and worker processes that share nothing but PostgreSQL."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.fakes.http import HANG
from tests.fakes.relay import Relay
from tests.helpers import http_channel, post, until
from tests.installation import Installation

pytestmark = pytest.mark.database


def test_a_machine_cut_off_mid_send_causes_no_repeat_and_catches_up(server_url, installation, receiver, tmp_path):
    near, url = installation, installation.env["DATABASE_URL"]
    port = urlsplit(url).port
    with Relay(port) as relay, closing(Installation(tmp_path, url.replace(f":{port}/", f":{relay.port}/"))) as far:
        far.env["SENDOFF_SECRET_KEY"] = (near.home / "secret.key").read_text().strip()
        far.agent, far.admin = near.agent, near.admin
        for machine in (near, far):
            machine.configure(http_channel(receiver, "retry = { timeout = 200 }"), public_url=near.url)
        receiver.script("/held", HANG)
        far.start("worker", "web")
        near.start("web")
        held = far.decide(near.submit("crm", post("held"))).raise_for_status().json()
        until(lambda: receiver.to("/held"))

        relay.cut()
        assert [far.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert far.api(far.agent, "/operations", {"channel": "crm", "payload": post("refused")}).status_code == 503
        near.start("worker")
        near.reaches(held, "unknown")
        receiver.release()
        near.reaches(near.approved("crm", post("meanwhile")), "sent")
        assert near.get(held)["state"] == "unknown"

        relay.mend()
        assert near.reaches(held, "sent")["attempts"] == 1
        until(lambda: far.http.get("/readyz").is_success)
        until(lambda: far.api(far.agent, "/operations").is_success)
        made = [(near, far)[n % 2].submit("crm", post(f"n{n}")) for n in range(40)]
        for n, operation in enumerate(made):
            (far, near)[n % 2].decide(operation).raise_for_status()
        for operation in made:
            far.reaches(operation, "sent")
        paths = [request.path for request in receiver.requests]
        assert len(paths) == len(set(paths)) == 42
        far.cli("verify")
