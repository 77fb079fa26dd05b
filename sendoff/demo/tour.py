"""Fills the demo's home, says where to start, and serves."""

import json
import socket
from functools import partial

from approvals import actions
from approvals.actions import access, people
from approvals.callers import Caller
from approvals.commands import OPERATOR
from approvals.config import absolute
from approvals.login_links import signin_link
from sendoff import database
from sendoff.demo import mailbox, samples
from sendoff.server import roles

_PROPOSAL = {"channel": "mail", "payload": {"to": "you@example.test", "subject": "Hello", "text": "From my agent."}}

_WELCOME = """
Sign in:       {signin}
Test mailbox:  {mailbox}

Approve a mail, then find it in the mailbox. Under Unknown is a report whose reply was lost.
To propose something yourself:

curl {api} -H 'Authorization: Bearer {token}' -d '{proposal}'

Ctrl-C ends the demo. Its mail and payments stay on this machine, and nothing is kept.
"""


def run(port: int, smtp: socket.socket) -> None:
    listener = roles.listen_on("127.0.0.1", port)
    database.prepare()
    admin = people.add_person(OPERATOR, "demo@example.test", role="admin", groups=["finance"])
    agent, token = access.add_agent(OPERATOR, "assistant")
    report = actions.submit(Caller(agent, "demo"), samples.LOST_REPLY).operation
    actions.decide(Caller(admin, "demo"), report.id, {"version": 1, "decision": "approve"})
    for sample in samples.PENDING:
        actions.submit(Caller(agent, "demo"), sample)
    welcome = _WELCOME.format(
        signin=signin_link(admin),
        mailbox=absolute("/demo/mailbox/"),
        api=absolute("/api/v1/operations"),
        token=token,
        proposal=json.dumps(_PROPOSAL),
    )
    roles.run(listener, work=True, also={"mailbox": partial(mailbox.serve, smtp)}, welcome=welcome)
