"""Who may use each route. A route that is not listed here fails the tests."""

import json
from dataclasses import dataclass

from approvals.actions import review_mark
from approvals.models import Decision
from ledger.models import Attempt, Run
from tests.helpers import mail
from tests.permissions.scene import CALLERS, NONCE, PRIVATE

ANYONE = " ".join(CALLERS)
PEOPLE = "member admin outsider auditor"
REVIEWERS = "member admin"
AGENTS = "agent other_agent"
TOKEN_HOLDERS = f"{AGENTS} {PEOPLE}"


@dataclass
class Rule:
    """A GET, or a POST if there is a body. Callers that it does not name must be refused."""

    path: str
    by: str  # those entitled to it. The first one shows that it works.
    body: dict | None = None
    admits: str = ""  # those who may ask, but must see nothing private and change nothing
    shows: bool = False  # the entitled caller sees private content
    changes: bool | None = None  # the entitled caller changes something; a POST does unless this says otherwise
    status: int | None = None  # what the entitled caller gets, if that is no success
    audited: bool = True  # False for a page that holds no record, and serves only to change something

    def __post_init__(self):
        if self.audited and self.body is None and "admin" in self.by.split() and "auditor" not in self.by:
            self.by += " auditor"  # who reads whatever an admin does

    @property
    def method(self):
        return "GET" if self.body is None else "POST"


def public(path, **more):
    return Rule(path, "", admits=ANYONE, **more)


def rules_for(scene):
    """By the route's pattern."""
    parts = _api, _machines, _ledger_admin, _review, _accounts, _oauth, _console, _workflows
    return {pattern: rules for part in parts for pattern, *rules in part(scene)}


def _api(s):
    def call(pattern, *arguments, at=None, **more):
        path = pattern.replace("<id>", str(at and at.id)).replace("<name>", "weekly").replace("<int:id>", str(s.run.id))
        return f"api/v1/{pattern.partition('?')[0]}", Rule(f"/api/v1/{path}", *arguments, **more)

    new, step = {"channel": "mail", "payload": mail("New")}, {"run": "weekly", "name": "fetch"}
    approval, finding = {"version": 1, "decision": "approve"}, {"resolution": "delivered", "note": "x", "attempts": 1}
    readers, strangers, one = f"agent {REVIEWERS}", "other_agent outsider", "operations/<id>"
    yield "api/v1/", public("/api/v1/", status=404)
    yield "api/v1/openapi.json", public("/api/v1/openapi.json")
    yield "api/v1/docs", public("/api/v1/docs")
    yield *call("operations", AGENTS, new), Rule("/api/v1/operations", readers, admits=strangers, shows=True)
    yield call(one, readers, at=s.pending, shows=True)
    yield call(f"{one}/revise", "agent", {"version": 1, "payload": mail("New")}, at=s.pending)
    yield call(f"{one}/cancel", "agent", {}, at=s.pending)
    yield call(f"{one}/decision", REVIEWERS, approval, at=s.pending)
    yield call(f"{one}/resolution", "admin", finding, at=s.unknown)
    yield call(f"{one}/claim", "agent", {"version": 1, "nonce": NONCE}, at=s.approved)
    yield call(f"{one}/heartbeat", "agent", {"nonce": NONCE}, at=s.claimed, changes=False)
    yield call(f"{one}/outcome", "agent", {"nonce": NONCE, "outcome": "done"}, at=s.claimed)
    yield call("batch/operations", AGENTS, {"items": [new]})
    yield call("batch/decisions", REVIEWERS, {"items": [approval | {"id": str(s.pending.id)}]})
    yield call("batch/resolutions", "admin", {"items": [finding | {"id": str(s.unknown.id)}]})
    yield call("runs/steps/start", "agent", step, admits="other_agent", shows=True, changes=False)
    yield call("runs/steps", AGENTS, step | {"name": "write"})
    yield call("runs/summary?run=weekly&agent=reporter", "agent admin", shows=True)
    yield call("reviews?agent=reporter", "agent admin", shows=True)
    yield call("reviews.jsonl?agent=reporter", "agent admin", shows=True)
    away = {"absent": "ana@example.test", "colleague": "joon@example.test", "ends_at": s.cover.starts_at.isoformat()}
    yield *call("covers", REVIEWERS, away), Rule("/api/v1/covers", PEOPLE)
    yield "api/v1/covers/<int:id>/consent", Rule(f"/api/v1/covers/{s.cover.id}/consent", "admin", {})
    yield "api/v1/covers/<int:id>/end", Rule(f"/api/v1/covers/{s.cover.id}/end", "member admin outsider", {})
    yield call("channels", "", admits=TOKEN_HOLDERS)
    yield call("workflows/validate", "", {"nodes": [], "edges": []}, admits=TOKEN_HOLDERS, changes=False)
    yield call("workflows/<name>/runs", "agent admin", {"key": "k"})
    yield call("workflows/<name>/runs/<int:id>", "agent admin")


def _machines(s):
    yield "healthz", public("/healthz")
    yield "readyz", public("/readyz")
    yield "metrics", Rule("/metrics", "admin")
    # These take a provider's signature, for which no token or session stands in.
    yield "reports/<str:channel>/<slug:request_id>", Rule(f"/reports/tools/{s.unknown.request_id}", "", {})
    yield "slack/interactions", Rule("/slack/interactions", "", {"payload": "{}"})
    yield "slack/events", Rule("/slack/events", "", {})


def _ledger_admin(s):
    for page in ("", "login/", "password_change/", "password_change/done/", "jsi18n/"):
        yield f"admin/{page}", Rule(f"/admin/{page}", "admin")
    yield "admin/logout/", Rule("/admin/logout/", "admin", {}, admits=ANYONE)
    yield "admin/autocomplete/", Rule("/admin/autocomplete/", "admin", status=403)
    yield "admin/^(?P<app_label>ledger|approvals)/$", Rule("/admin/ledger/", "admin")
    yield "admin/(?P<url>.*)$", Rule("/admin/r/1/1/", "admin", status=404)
    for table, row in [
        ("ledger/operation", s.pending),
        ("ledger/version", s.pending.versions.get()),
        ("ledger/event", s.pending.events.first()),
        ("ledger/attempt", Attempt.objects.first()),
        ("approvals/decision", Decision.objects.first()),
        ("approvals/unknownsend", s.unknown),
    ]:
        pattern, path = f"admin/{table}/<path:object_id>/", f"/admin/{table}/{row.pk}/"
        finding = {"resolution": "delivered", "note": "x", "attempts": 1}
        write = {} if row is s.unknown else {"status": 403, "changes": False}
        yield f"admin/{table}/", Rule(f"/admin/{table}/", "admin")
        yield f"admin/{table}/add/", Rule(f"/admin/{table}/add/", "admin", {}, status=403, changes=False)
        yield f"{pattern}delete/", Rule(f"{path}delete/", "admin", {"post": "yes"}, status=403, changes=False)
        yield f"{pattern}history/", Rule(f"{path}history/", "admin")
        yield f"{pattern}change/", Rule(f"{path}change/", "admin"), Rule(f"{path}change/", "admin", finding, **write)
        yield pattern, Rule(path, "admin")


def _review(s):
    pattern, page = "operations/<uuid:id>/", f"/operations/{s.pending.id}/"
    seen = {"version": 1, "attempts": 1, "comment": "Checked."}

    def mark_of(operation):
        return review_mark(s.world.get(operation))

    def press(operation, by, action, **fields):
        shown = seen | {"review_round": operation.review_round, "seen": mark_of(operation)}
        return Rule(f"/operations/{operation.id}/", by, shown | {"action": action} | fields)

    def bulk(operation, by, action, **fields):
        item = f"{operation.id}:1:{operation.attempts}"
        form = {"action": action, "item": item, "offered": item, "comment": "Checked."} | fields
        form[f"seen:{operation.id}"] = mark_of(operation)
        admits = "outsider" if by == REVIEWERS else ""
        yield Rule("/bulk/", by, form, admits=admits)
        yield Rule(f"/bulk/?action={action}&item={item}", by, admits=admits, shows=True)

    yield "", Rule("/", REVIEWERS, admits="outsider", shows=True)
    tabs = ("all", "unknown", "failed")
    yield (
        "^(?P<tab>all|unknown|failed|done)/$",
        *(Rule(f"/{tab}/", "admin member", admits="outsider", shows=True) for tab in tabs),
    )
    yield f"{pattern}versions/<int:number>/advice/", Rule(f"{page}versions/1/advice/", REVIEWERS)
    consent = Rule("/cover/", "admin", {"do": "consent", "cover": s.cover.id}, admits=PEOPLE)
    yield "cover/", Rule("/cover/", PEOPLE), consent
    yield "pulse/", Rule("/pulse/", "", admits=PEOPLE)
    yield (
        "bulk/",
        *bulk(s.pending, REVIEWERS, "approve"),
        *bulk(s.pending, REVIEWERS, "reject"),
        *bulk(s.unknown, "admin", "settle", resolution="delivered"),
        *bulk(s.failed, "admin", "resend", resolution="resend"),
    )
    group, item = f"/groups/{s.pending.membership.group_id}/?visit=1", f"{s.pending.id}:1:0"
    shown = {"offered": item, "item": item, f"seen:{s.pending.id}": mark_of(s.pending), "comment": "Checked."}
    decisions = [{"action": action} for action in ("approve", "reject", "request_changes")] + [{"reject": item}]
    yield (
        "groups/<uuid:id>/",
        Rule(group, REVIEWERS, admits="outsider", shows=True),
        *(Rule(group, REVIEWERS, shown | each, admits="outsider") for each in decisions),
        Rule(group, REVIEWERS, shown | {"action": "correct", "old": PRIVATE, "new": "Other"}, admits="outsider"),
    )
    yield (
        pattern,
        Rule(page, REVIEWERS, shows=True),
        *(press(s.pending, REVIEWERS, action) for action in ("approve", "reject", "request_changes")),
        Rule(page, REVIEWERS, {"action": "read_facts"}, changes=False),  # its channel names none
        press(s.approved, REVIEWERS, "revoke"),
        *(press(s.unknown, "admin", "resolve", resolution=word) for word in ("delivered", "resend", "abandon")),
        press(s.failed, "admin", "dismiss"),
    )
    edit = seen | {"action": "save"} | s.edit
    yield f"{pattern}edit/", Rule(f"{page}edit/", REVIEWERS, shows=True), Rule(f"{page}edit/", REVIEWERS, edit)
    yield f"{pattern}evidence/", Rule(f"{page}evidence/", REVIEWERS, shows=True)
    yield f"{pattern}evidence.json", Rule(f"{page}evidence.json", REVIEWERS, shows=True)
    yield f"{pattern}next/", Rule(f"{page}next/", REVIEWERS, admits="outsider")
    yield f"{pattern}pulse/", Rule(f"{page}pulse/", REVIEWERS)
    yield f"{pattern}versions/<int:number>/html/", Rule(f"{page}versions/1/html/", REVIEWERS, shows=True)
    yield f"{pattern}versions/<int:number>/pictures/", Rule(f"{page}versions/1/pictures/", REVIEWERS)
    yield (
        f"{pattern}versions/<int:number>/attachments/<int:index>/",
        Rule(f"{page}versions/1/attachments/0/", REVIEWERS, shows=True),
    )


def _accounts(s):
    for page in ("again", "login", "inactive", "password/reset", "password/reset/done", "2fa", "oidc/cancelled"):
        yield f"accounts/{page}/", public(f"/accounts/{page}/")
    yield "accounts/2fa/authenticate/", public("/accounts/2fa/authenticate/")
    yield "accounts/link/<slug:secret>/", public("/accounts/link/guessed/", status=410)
    for page, status in [("login", 302), ("login/callback", 404)]:  # no provider is configured
        yield f"accounts/oidc/<slug:provider_id>/{page}/", public(f"/accounts/oidc/sso/{page}/", status=status)
    yield "accounts/logout/", Rule("/accounts/logout/", PEOPLE, {}, admits=ANYONE, status=302)
    own = ["profile", "profile/tokens/new", "reauthenticate", "password/change", "password/set", "2fa/reauthenticate"]
    own += ["2fa/totp/activate", "2fa/recovery-codes/generate"]
    for page in ("2fa/totp/deactivate", "2fa/recovery-codes", "2fa/recovery-codes/download"):  # nobody is enrolled
        yield f"accounts/{page}/", Rule(f"/accounts/{page}/", PEOPLE, status=404)
    for page in own:
        yield f"accounts/{page}/", Rule(f"/accounts/{page}/", PEOPLE)
    revoke = f"/accounts/profile/tokens/{s.members_token.pk}/revoke/"
    yield "accounts/profile/tokens/<int:id>/revoke/", Rule(revoke, "member", {})
    yield "slack/link/", Rule("/slack/link/?token=guessed", PEOPLE, status=400)


def _oauth(s):
    for name in ("oauth-protected-resource", "oauth-authorization-server"):
        yield rf"^\.well-known/{name}(?P<rest>.*)$", public(f"/.well-known/{name}")
    yield ".well-known/openid-configuration", public("/.well-known/openid-configuration", status=404)  # no prefix
    yield "oauth/keys", public("/oauth/keys")
    # No session or token counts for these. tests/oauth has who may connect, refresh and disconnect.
    for name in ("register", "token", "revoke"):
        yield f"oauth/{name}", public(f"/oauth/{name}", body={}, status=400, changes=False)
    yield "oauth/authorize", Rule("/oauth/authorize", "admin", status=400, audited=False)
    yield "accounts/apps/", Rule("/accounts/apps/", PEOPLE)


def _console(s):
    def page(pattern, *forms, at=""):
        path = f"/console/{at or pattern}"
        return f"console/{pattern}", Rule(path, "admin"), *(Rule(path, "admin", form) for form in forms)

    profile, member = {"name": "Ana", "role": "admin", "groups": "finance", "slack_id": ""}, s.callers["member"].who
    yield page("", {"do": "pause"})
    yield page("channels/", {"do": "pause", "name": "mail"})
    yield page("policies/")
    yield from _setup(s)
    yield page("agents/", {"do": "add", "name": "new"})
    yield page("agents/<str:name>/", {"do": "issue", "channels": "mail"}, {"do": "deactivate"}, at="agents/reporter/")
    hooks = {"do": "set", "url": s.office.receiver.url}, {"do": "allow", "prefix": s.office.receiver.url}
    yield page("agents/<str:name>/webhook/", *hooks, at="agents/reporter/webhook/")
    yield page("people/", profile | {"do": "invite", "email": "new@example.test"})
    forms = profile | {"do": "save"}, {"do": "deactivate"}, {"do": "recover"}
    yield page("people/<int:id>/", *forms, {"do": "revoke", "token": s.members_token.pk}, at=f"people/{member.pk}/")
    yield page("learning/")
    yield page("learning/<str:name>/<str:channel>/", at="learning/reporter/tools/")
    yield page("runs/")
    yield page("runs/<int:id>/", at=f"runs/{Run.objects.get(name='weekly').pk}/")
    yield page("workers/")
    yield page("notices/", {"do": "add", "to": "finance", "url": s.office.receiver.url.replace("http", "json")})
    export = {"do": "export", "format": "csv", "since": "2020-01-01", "until": ""}
    check = Rule("/console/audit/", "admin auditor", {"do": "check"}, changes=False)
    yield *page("audit/"), Rule("/console/audit/", "admin auditor", export), check


def _setup(s):
    def page(pattern, *forms, at="", **more):
        path = f"/console/{at or pattern}"
        return f"console/{pattern}", Rule(path, "admin"), *(Rule(path, "admin", form, **more) for form in forms)

    # Saving these shows a preview first. tests/setup goes on from there.
    preview, now = {"changes": False}, {"version": s.revision.number}
    yield page("start/", {"do": "test"}, {"do": "token"}, {"do": "add", "name": "new"})
    yield page("new/channel/")
    yield page("new/model/")
    yield page("new/rule/", {"do": "save", "f.name": "New"}, **preview)
    yield page("channels/<str:name>/", {"do": "test"}, at="channels/mail/")
    yield page("models/<str:name>/", {"do": "remove"}, at="models/spare/", **preview)
    yield page("settings/")
    yield page("settings/<slug:key>/", {"do": "test"}, at="settings/slack/")
    yield page("policies/<int:number>/", {"do": "remove"}, at="policies/1/", **preview)
    yield page("changes/")
    yield page("changes/<int:number>/", now | {"do": "return"}, at=f"changes/{s.revision.number - 1}/")
    decisions = now | {"do": "approve"}, {"do": "refuse"}
    yield page("changes/proposed/<int:id>/", *decisions, at=f"changes/proposed/{s.proposal.id}/")


def _workflows(s):
    def page(pattern, of, *forms, read=True, **more):
        path = f"/workflows/{pattern}".replace("<int:id>", str(of.id)).replace("<int:number>", "2")
        path = path.replace("<int:index>", "1").replace("<slug:key>", "message")
        reads = [Rule(path, "admin", **more)] * read
        return f"workflows/{pattern}", *reads, *(Rule(path, "admin", form) for form in forms)

    save = {"intent": "save", "name": "new", "definition": json.dumps(s.document).replace("/", "/new/")}
    version = "<int:id>/versions/<int:number>/"
    yield page("", s.workflow, admits="member outsider")
    yield page("new/", s.workflow, save)
    yield page("drafts/<int:id>/", s.draft, shows=True)
    yield page("<int:id>/", s.workflow, shows=True)
    yield page("<int:id>/start/", s.workflow, {"key": "k", "input": ""}, read=False)
    yield page("<int:id>/deactivate/", s.workflow, {}, read=False)
    yield page("<int:id>/rename/", s.workflow, {"name": "monthly"}, read=False)
    yield page("<int:id>/delete/", s.workflow, {"cancel_runs": "on"})
    note = {"name": "note", "channel": "mail", "to": "hana@example.test", "subject": "Hi", "text": "Hello."}
    yield page("new/<slug:key>/", s.workflow, note)
    yield page("<int:id>/starters/", s.workflow, {"agent": "other"}, read=False)
    yield page(version, s.workflow, shows=True)
    yield page(f"{version}edit/", s.workflow, save, shows=True)
    yield page(f"{version}activate/", s.workflow, {}, read=False)
    yield page("runs/<int:id>/", s.run, shows=True)
    yield page("runs/<int:id>/nodes/<int:index>/", s.run, shows=True)
    yield page("runs/<int:id>/try-again/", s.run, {}, read=False)
    yield page("runs/<int:id>/cancel/", s.open_run, {}, read=False)
