import html
import json
import re
from itertools import combinations

from axe_playwright_python.sync_playwright import Axe
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fakes.http import Answer
from tests.workflows.graphs import SECRET, flow, memo, node, read, send
from workflows import catalog
from workflows.language import parsing
from workflows.models import WorkflowRun, WorkflowVersion
from workflows.pages.picture import WIDTH, lay_out


def test_a_reviewer_can_open_and_do_nothing(desk, visit):
    run, joon = desk.run(memo()), desk.world.add_person("joon")
    home, version = f"{run.workflow_id}/", f"{run.workflow_id}/versions/1/"
    pages = ["new/", home, version, f"{version}edit/", "drafts/1/", f"runs/{run.id}/", f"runs/{run.id}/nodes/1/"]
    forms = [f"{home}start/", f"{home}deactivate/", f"{home}starters/", f"{version}activate/", "new/"]
    forms += [f"{home}rename/", f"{home}delete/", "new/message/"]
    forms += [f"runs/{run.id}/cancel/", f"runs/{run.id}/try-again/"]
    assert {visit(path, by=joon).status_code for path in pages} == {403}
    assert {visit(path, {}, joon).status_code for path in forms} == {403}
    assert "weekly" not in visit("", by=joon).text


def test_a_channels_owner_sees_its_failure_but_no_data_and_can_try_again(desk, visit):
    desk.configure(crm=['owner = "finance"'])
    desk.receiver.script("/a", Answer(200, {"plan": "canary"}))
    desk.receiver.script("/b", 401, 200)
    run, joon = desk.run(flow(read("a"), read("b"))), desk.world.add_person("joon", groups=["finance"])
    assert run.path in visit("", by=joon).text
    page = visit(f"runs/{run.id}/", by=joon).text
    assert "401" in page and "canary" not in page and visit(f"runs/{run.id}/nodes/1/", by=joon).status_code == 403
    visit(f"runs/{run.id}/try-again/", {}, joon)
    assert desk.advance(run).state == "done"


def test_names_and_outputs_stay_text_and_secrets_stay_masked(desk, visit):
    desk.receiver.script("/a", Answer(200, {"password": "hunter2-hunter2", "html": "<script>x</script>", "t": SECRET}))
    run = desk.run(flow(read("a", query={"token": SECRET}) | {"name": "</text><script>y</script>"}))
    for path in (f"{run.workflow_id}/", f"runs/{run.id}/", f"runs/{run.id}/nodes/1/"):
        page = visit(path).text
        assert "&lt;script&gt;" in page and not re.search(f"<script>|hunter2|{SECRET}", page)


def test_of_a_large_output_the_start_is_shown_until_all_is_asked_for(desk, visit):
    desk.receiver.script("/a", Answer(200, {"first": SECRET, "rows": ["row"] * 20_000, "last": f"canary {SECRET}"}))
    path = f"runs/{desk.run(flow(read('a'))).id}/nodes/1/"
    start = visit(path).text
    whole = visit(path + re.search(r'href="([^"]*)">Show all 117', start)[1]).text
    assert "first" in start and "canary" not in start and "canary" in whole and SECRET not in start + whole


def test_editing_around_a_mask_saves_the_secret_behind_it(desk, visit):
    first = desk.save(flow(read("a", query={"token": SECRET})))
    path = f"{first.workflow.id}/versions/1/edit/"
    shown = html.unescape(re.search(r'name="definition".*?>(.*?)</textarea>', visit(path).text, re.DOTALL)[1])
    page = visit(path, {"intent": "save", "definition": shown.replace('"/a"', '"/b"')}).text
    assert SECRET not in shown + page and "Activate version 2" in page
    assert WorkflowVersion.objects.get(number=2).text == first.text.replace('"/a"', '"/b"')


def test_bad_input_is_explained_and_kept_and_a_double_click_starts_one_run(desk, visit):
    start = f"{desk.activate(memo()).id}/start/"
    taken = visit("new/", {"intent": "save", "name": "Weekly", "definition": json.dumps(flow(send("mine")))})
    assert taken.status_code == 422 and "already a workflow" in taken.text and "mine" in taken.text
    refused = visit(start, {"input": '{"cut": "of', "key": "k"})
    assert refused.status_code == 422 and "valid JSON" in refused.text and "cut" in refused.text
    assert visit(start, {"key": "k"}).redirect_chain == visit(start, {"key": "k"}).redirect_chain
    assert WorkflowRun.objects.count() == 1


def test_without_a_model_a_version_that_needs_one_cannot_be_activated(desk, visit):
    version = desk.save(flow(node("w", "ai", prompt="Hello.")))
    desk.world.configure()
    page = visit(f"{version.workflow.id}/versions/1/activate/", {}).text
    assert "needs a model" in page and catalog.find("weekly").active is None


@settings(max_examples=60)
@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 99), min_size=1, max_size=3)), max_size=14))
def test_boxes_never_overlap_and_edges_point_down(shape):
    ids, nodes, links = ["start"], [], []
    for n, (loops, parents) in enumerate(shape):
        links += [f"{ids[parent % len(ids)]}>n{n}" for parent in parents]
        nodes.append(node(f"n{n}", "loop" if loops else "read"))
        ids.append(f"n{n}")
    graph = parsing.read(flow(*nodes, edges=" ".join(links)))
    layout = lay_out(graph, 50)
    assert len(layout.corners) == len(ids) and len(layout.routes) == len(links)
    assert all(abs(a[0] - b[0]) >= WIDTH or abs(a[1] - b[1]) >= 50 for a, b in combinations(layout.corners.values(), 2))
    assert all(route[0][1] < route[-1][1] for route in layout.routes.values())


def test_in_a_browser_from_a_description_to_a_sent_mail(busy_desk, live_server, client, page):
    desk, complaints = busy_desk, []
    page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
    page.on("pageerror", complaints.append)
    client.force_login(desk.world.admin.who)
    page.context.add_cookies(
        [{"name": c.key, "value": c.value, "url": live_server.url} for c in client.cookies.values()]
    )

    def press(name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    def sees(text, *, audit=True):
        page.get_by_text(text).locator("visible=true").first.wait_for()
        page.wait_for_load_state()
        faults = Axe().run(page).response["violations"] if audit else []
        assert [fault["id"] for fault in faults if fault["impact"] in ("serious", "critical")] == []

    broken = memo()
    broken["edges"][2]["to"] = "mail"
    desk.model.say(broken, broken, broken, "We had a good week.")
    page.goto(f"{live_server.url}/workflows/")
    press("New workflow", "link")
    page.get_by_label("Name").fill("Weekly memo")
    page.get_by_label("Describe it in words").fill("Fetch the figures, write a memo and mail it to Hana.")
    press("Draft with a model")
    sees("was asked", audit=False)
    desk.world.run_jobs()
    sees("Validation: 2 unresolved.")

    page.get_by_label("Or write the JSON").fill(json.dumps(memo()))
    press("Validate")
    sees("No errors.", audit=False)
    press("Save the workflow")
    sees("Validation cannot catch wrong logic.")
    assert page.locator("svg .node").count() == 4
    press("Activate version 1")
    press("Run now")
    sees("Cancel the run", audit=False)
    run = desk.advance(WorkflowRun.objects.get())
    sees("To approve")
    desk.decide(run, "memo")
    page.reload()
    page.locator("svg a", has_text="Write").click()
    sees("0.002 USD", audit=False)
    assert [mail.text.strip() for mail in desk.mailbox.mails] == [page.locator("pre").inner_text()] and not complaints
