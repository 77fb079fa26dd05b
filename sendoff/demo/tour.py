"""Fills the demo's home, says where to start, and serves."""

import json
import socket
from functools import partial

from approvals import actions
from approvals.actions import access, people
from approvals.actions.login_links import signin_link
from approvals.commands import OPERATOR
from approvals.config import absolute
from approvals.groups import finding
from approvals.permissions import Caller
from sendoff import applying, database
from sendoff.demo import mailbox, samples
from sendoff.server import roles
from workflows import catalog
from workflows.engine import runs
from workflows.language import parsing

_PROPOSAL = {"channel": "mail", "payload": {"to": "you@example.test", "subject": "Hello", "text": "From my agent."}}

_WELCOME = """
Sign in:       {signin}
Test mailbox:  {mailbox}

Approve a mail, then find it in the mailbox. Under Unknown is a report whose reply was lost.
The inbox also has two groups, a refund with its facts, a question, and a mail from a workflow.
To propose something yourself:

curl {api} -H 'Authorization: Bearer {token}' -d '{proposal}'

Ctrl-C ends the demo. Its mail and payments stay on this machine, and nothing is kept.
"""


def run(port: int, smtp: socket.socket) -> None:
    listener = roles.listen_on("127.0.0.1", port)
    database.prepare()
    applying.start()
    admin = people.add_person(OPERATOR, "demo@example.test", role="admin", groups=["finance"])
    agent, token = access.add_agent(OPERATOR, "assistant")
    report = actions.submit(Caller(agent, "demo"), samples.LOST_REPLY).operation
    actions.decide(Caller(admin, "demo"), report.id, {"version": 1, "decision": "approve"})
    proposals = [*samples.renewals(), *samples.postage_refunds(), *samples.PENDING]
    proposed = [actions.submit(Caller(agent, "demo"), sample).operation for sample in proposals]
    finding.sort([operation.id for operation in proposed])  # so that the very first look has its groups
    catalog.activate(OPERATOR, catalog.save(OPERATOR, "weekly-sales", parsing.read(samples.WORKFLOW)))
    runs.start(OPERATOR, catalog.find("weekly-sales"), {})
    welcome = _WELCOME.format(
        signin=signin_link(admin),
        mailbox=absolute("/demo/mailbox/"),
        api=absolute("/api/v1/operations"),
        token=token,
        proposal=json.dumps(_PROPOSAL),
    )
    roles.run(listener, work=True, also={"mailbox": partial(mailbox.serve, smtp)}, welcome=welcome)
