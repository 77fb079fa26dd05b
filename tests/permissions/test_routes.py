import re
from contextlib import nullcontext
from urllib.parse import urlsplit

from django.urls import get_resolver, resolve

from approvals.admin import site
from sendoff.api.root import api
from tests.permissions.rules import rules_for
from tests.permissions.scene import CALLERS, PRIVATE, stored, text_of, undone


def patterns_in(resolver, prefix=""):
    for entry in resolver.url_patterns:
        pattern = prefix + str(entry.pattern)
        yield from patterns_in(entry, pattern) if hasattr(entry, "url_patterns") else [pattern]


def is_refusal(response):
    if response.status_code == 302:
        return urlsplit(response["Location"]).path in ("/accounts/login/", "/admin/login/")
    if "/batch/" in response.request["PATH_INFO"] and response.status_code == 200:
        return {item["status"] for item in response.json()["items"]} <= {403, 404}
    return response.status_code in (401, 403, 404)


def test_every_route_has_a_rule(scene):
    rules = rules_for(scene)
    assert set(patterns_in(get_resolver())) == rules.keys()
    for pattern, listed in rules.items():
        assert {resolve(urlsplit(rule.path).path).route for rule in listed} <= {pattern, pattern.replace("^", "", 1)}
    calls = {(rule.method, re.sub("<.*?>", "*", f"/{pattern}")) for pattern in rules for rule in rules[pattern]}
    described = api.get_openapi_schema()["paths"]
    assert {(verb.upper(), re.sub("{.*?}", "*", path)) for path in described for verb in described[path]} <= calls


def test_the_admin_has_no_bulk_action_that_the_rules_would_miss(scene):
    request = scene.request("admin", "GET", "/admin/").wsgi_request
    assert [model for model, admin in site._registry.items() if admin.get_actions(request)] == []


def intrusions(scene, rule, methods):
    for caller in (caller for caller in CALLERS if caller not in rule.by.split()):
        for method in methods:
            if (caller, method) == ("auditor", "GET") and rule.method == "POST" and "admin" in rule.by.split():
                continue  # they may open the page whose form they may not post
            response = scene.request(caller, method, rule.path, None if "?" in rule.path else rule.body)
            attempt = f"{method} {rule.path} {rule.body} as {caller}: {response.status_code}"
            unrouted = method != rule.method and response.status_code == 405
            if response.status_code >= 500 or not (is_refusal(response) or unrouted or caller in rule.admits.split()):
                yield f"not refused: {attempt}"
            # A member may see an operation, though not settle it.
            if PRIVATE in text_of(response) and not (
                caller in ("member", "agent", "auditor") and "/operations/" in rule.path
            ):
                yield f"leaked: {attempt}"


def test_whoever_is_not_entitled_is_refused_sees_nothing_and_changes_nothing(scene):
    before, faults = stored(), []
    for rules in rules_for(scene).values():
        unlisted = {"GET", "POST"} - {rule.method for rule in rules}
        for rule in rules:
            with undone() if rule.path.endswith("/logout/") else nullcontext():  # anyone may end their own session
                faults += intrusions(scene, rule, [rule.method, *unlisted])
            unlisted = set()
    faults += [f"changed: {row}" for row in stored() ^ before]
    assert not faults, "\n".join(faults)


def test_whoever_is_entitled_gets_through(scene):
    before, faults = stored(), []
    for rule in (rule for rules in rules_for(scene).values() for rule in rules):
        for caller in f"{rule.by} {rule.admits}".split()[:1]:
            with undone():
                response = scene.request(caller, rule.method, rule.path, rule.body)
                shown, changed = PRIVATE in text_of(response), rule.body is not None and stored() != before
            public = caller == "nobody"
            through = response.status_code < 400 and (public or not is_refusal(response))
            expected = rule.body is not None if rule.changes is None else rule.changes
            if not (response.status_code == rule.status if rule.status else through):
                faults.append(f"{rule} as {caller}: {response.status_code}")
            elif changed != expected or (rule.shows and not shown):
                faults.append(f"{rule} as {caller}: changed {changed}, shown {shown}")
    assert not faults, "\n".join(faults)


def test_an_auditor_reads_whatever_an_admin_does(scene):
    before, faults = stored(), []
    for rule in (rule for rules in rules_for(scene).values() for rule in rules):
        if rule.method == "GET" and "auditor" in rule.by.split():
            response = scene.request("auditor", "GET", rule.path)
            through = response.status_code < 400 and not is_refusal(response)
            is_to_decide_on = re.fullmatch(r"/|/operations/.*/edit/", rule.path)
            if not (response.status_code == rule.status if rule.status else through):
                faults.append(f"{rule}: {response.status_code}")
            elif rule.shows and not is_to_decide_on and PRIVATE not in text_of(response):
                faults.append(f"{rule}: not shown")
    faults += [f"changed: {row}" for row in stored() ^ before]
    assert not faults, "\n".join(faults)


def test_no_rule_lets_an_auditor_change_more_than_their_own_account(scene):
    posts = [rule for rules in rules_for(scene).values() for rule in rules if rule.method == "POST"]
    allowed = {rule.path for rule in posts if "auditor" in rule.by and not rule.path.startswith("/accounts/")}
    assert allowed == {"/console/audit/"}  # an export, which is itself recorded


def test_an_auditor_cannot_post_to_a_page_that_they_may_read(scene):
    before, faults = stored(), []
    pages = {rule.path for rules in rules_for(scene).values() for rule in rules if "auditor" in rule.by}
    for path in (path for path in pages if not path.startswith(("/accounts/", "/slack/link/"))):
        response = scene.request("auditor", "POST", path)
        only_reads = path.startswith(("/admin/", "/console/audit/"))  # Django's lists take a post for a GET
        if not (only_reads or is_refusal(response) or response.status_code == 405):
            faults.append(f"{path}: {response.status_code}")
    faults += [f"changed: {row}" for row in stored() ^ before]
    assert not faults, "\n".join(faults)
