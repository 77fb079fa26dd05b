"""Operations that are mostly alike, on one page. Its form names each version that it showed."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from adapters.fields import count
from approvals import listing, previews, viewings
from approvals.actions import Refusal
from approvals.facts import readings
from approvals.groups import comparison, correcting, entries, finding, outlines
from approvals.groups.comparison import Comparison, Item
from approvals.groups.correcting import Correction
from approvals.inspection import flags
from approvals.pages import requests
from approvals.pages.requests import caller_of, person_of, signed_in
from approvals.web import deciding, selection
from approvals.web.group_table import GroupTable, Line
from approvals.web.preview_context import PreviewContext
from approvals.web.selection import Seen

MAX_SECONDS = 5  # for preparing rows that the job has not got to
UNLIKE = "unlike"  # starts the mark of a box whose row stands out
_VERBS = {"approve": "Approved", "reject": "Rejected", "request_changes": "Sent back"}
NOT_APPLIED = "Nothing was decided: you typed a correction, and did not apply it. Apply it, or empty its fields."
COMMENT_NEEDED = "Nothing was decided. Say in the comment what should change."
NO_WORDS = "Nothing changed. Give the words to replace, and other words for them, each up to 5,000 characters."
NOT_FOUND = "Nothing changed: those words are not in the text that they share. Capitals count."


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, id: UUID) -> HttpResponse:
    group = GroupPage(request, id)
    if request.method == "POST":
        return group.submit()
    if "visit" not in request.GET:
        return redirect(group.here)
    return group.show()


class GroupPage:
    def __init__(self, request: HttpRequest, id: UUID) -> None:
        self.request = request
        self.id = id
        self.caller = caller_of(request)
        self.after = requests.id_or_none(request.GET.get("after", ""))
        self.here = self._url(request.GET.get("visit", "")[:32], self.after)
        self.offered = selection.parse_all(request.POST.get("offered", "").split(), comparison.PAGE)
        self.chosen = selection.ticked(request.POST, comparison.PAGE)
        self.correction = Correction(requests.text(request, "old").strip(), requests.text(request, "new").strip())

    def _url(self, visit: str, after: UUID | None) -> str:
        query = {"visit": visit or selection.new_visit()} | ({"after": str(after)} if after else {})
        return reverse("group", args=[self.id], query=query)

    def submit(self) -> HttpResponse:
        form = self.request.POST
        if "reject" in form:
            return self._reject_one(Seen.parse(form.get("reject", "")))
        action, comment = form.get("action", ""), requests.text(self.request, "comment")
        if action == "correct":
            return self._correct()
        if action not in _VERBS:
            raise BadRequest
        if not self.chosen:
            return self.show(deciding.NONE_TICKED, status=422)
        if action == "approve" and (self.correction.old or self.correction.new):
            return self.show(NOT_APPLIED, status=422)
        if action == "request_changes" and not comment.strip():
            return self.show(COMMENT_NEEDED, status=422)
        bodies = [deciding.body_for(self.request, s, decision=action, comment=comment) for s in self.chosen.values()]
        refused = deciding.carry_out(self.request, bodies, _VERBS[action])
        if action == "approve" and len(refused) < len(bodies):
            self._note_unticked()
        if refused:
            return self._show_refused(refused)
        return redirect("inbox")

    def _note_unticked(self) -> None:
        left = [self.offered[id] for id in self._awaiting(list(self.offered)) if id not in self.chosen]
        unlike = [seen.id for seen in left if seen.mark.startswith(UNLIKE)]
        comparison.note_unticked(self.id, [seen.id for seen in left], unlike)

    def _awaiting(self, ids: list[UUID]) -> list[UUID]:
        return listing.awaiting(person_of(self.request), ids)

    def _reject_one(self, seen: Seen) -> HttpResponse:
        reason = requests.text(self.request, f"reason:{seen.id}")
        body = deciding.body_for(self.request, seen, decision="reject", comment=reason)
        refused = deciding.carry_out(self.request, [body], _VERBS["reject"])
        return self._show_refused(refused) if refused else redirect(self.here)

    def _correct(self) -> HttpResponse:
        """It is only saved. The page then shows the new versions, and they are approved as any others."""
        old, new = self.correction.old, self.correction.new
        if not old or old == new or max(len(old), len(new)) > correcting.MAX_LENGTH:
            return self.show(NO_WORDS, status=422)
        compared = Comparison(self.caller, self.id, self.offered)
        bodies, refused = [], {}
        for index, operation in enumerate(compared.operations):
            seen = self.offered[operation.id]
            if not seen.is_current(operation):
                if operation.current.author != self.caller.actor:  # or else the form was sent twice
                    refused[seen.id] = "It was not corrected, because it had changed since you opened this page."
                continue
            payload = correcting.edited(self.correction, compared.table, index, operation)
            if isinstance(payload, Refusal):
                refused[seen.id] = f"It was not corrected. {payload.message}"
            elif payload:
                bodies.append(deciding.body_for(self.request, seen, decision="edit", payload=payload))
        is_repeat = any(not self.offered[operation.id].is_current(operation) for operation in compared.operations)
        if not (bodies or refused or is_repeat):
            return self.show(NOT_FOUND, status=422)
        refused |= deciding.carry_out(self.request, bodies, "Corrected")
        corrected = [UUID(body["id"]) for body in bodies]
        finding.sort(corrected)
        outlines.store(corrected)
        return self._show_refused(refused) if refused else redirect(self.here)

    def _show_refused(self, refused: dict[UUID, str]) -> HttpResponse:
        reasons = " ".join(list(dict.fromkeys(refused.values()))[:3])
        return self.show(f"{count(len(refused), 'operation')} did not change. {reasons}", refused, status=409)

    def show(self, error: str = "", refused: dict[UUID, str] | None = None, status: int = 200) -> HttpResponse:
        request = self.request
        ids = comparison.ids_in(self.id, self.after)
        compared = Comparison(self.caller, self.id, ids[: comparison.PAGE], MAX_SECONDS)
        context: dict[str, Any] = {"error": error, "typed": request.POST, "here": self.here, "back": reverse("inbox")}
        if not compared.operations:
            return render(request, "web/group_gone.html", context, status=status)
        table = GroupTable(compared, person_of(request))
        awaiting = set(self._awaiting([operation.id for operation in compared.operations]))
        viewings.note_shown(person_of(request), compared.operations)
        holds = _holds(compared)
        lines = [
            self._line(item, table, item.operation.id in awaiting, holds, refused or {}) for item in compared.items
        ]
        unlike = sorted((item for item in compared.items if item.stands_out), key=lambda item: item.rank)
        first = table.example.operation
        shown_again = selection.is_shown_again(request)
        for line in lines:
            line.is_checked = line.ticked and not shown_again
        example = PreviewContext(first, first.versions.get(number=first.version))
        example.parties = flags.parties_of({first: example.preview} if example.preview else {})[first]
        read = map(readings.of, compared.operations)
        total = len(compared.operations)
        context |= deciding.about_approving([op for op in compared.operations if op.id in awaiting])
        context |= {
            "title": entries.title(previews.title_of(first), total),
            "total": total,
            "unready": compared.unready,
            "table": table,
            "unlike": [lines[item.index] for item in unlike],
            "alike": [lines[item.index] for item in compared.items if not item.stands_out],
            "boxes": " ".join(line.box for line in lines if line.box),
            "common": [table.flag(f, f"{n:,} of them: " if n < total else "") for f, n in compared.common.items()],
            "holds": holds,
            "sections": {name: table.section(name) for name in ("sent", "about", "facts")},
            "read_at": sorted(result.at for reading in read if reading for result in reading.results),
            "sums": table.sums(),
            "example": example,
            "example_number": table.example.index + 1,
            "next": self._url("", ids[comparison.PAGE - 1]) if len(ids) > comparison.PAGE else "",
            "shown_again": shown_again,
            "draft_key": f"group {self.id}",
        }
        return render(request, "web/group.html", context, status=status)

    def _line(
        self, item: Item, table: GroupTable, is_awaited: bool, holds: list[str], refused: dict[UUID, str]
    ) -> Line:
        operation = item.operation
        id = str(operation.id)
        remarks = table.remarks(item)
        if operation.id in refused:
            remarks = table.flag(flags.Flag("danger", "refused", refused[operation.id])) + remarks
        line = Line(id, str(item.index + 1), table.url_of(operation), table.cells(item), remarks, item.review_mark)
        if not is_awaited:
            return line
        # A tick counts only beside the warnings that it was given beside.
        warnings = [flag.code for flag in item.alarms] + holds + ["refused"] * (operation.id in refused)
        seen = Seen.of(operation, " ".join(warnings))
        if item.stands_out:
            seen = replace(seen, mark=f"{UNLIKE}{seen.mark}")
        line.box, line.is_flagged = str(seen), item.stands_out
        if operation.current.author == self.caller.actor and not item.stands_out:
            line.earlier_box = str(replace(seen, version=seen.version - 1))
        if self.request.method == "POST":
            was_ticked = str(self.chosen.get(operation.id)) in (line.box, line.earlier_box)
            line.ticked = was_ticked and operation.id not in refused
            line.typed_reason = self.request.POST.get(f"reason:{id}", "")
        else:
            line.ticked = not (item.stands_out or item.was_unticked or holds)
        return line


def _holds(compared: Comparison) -> list[str]:
    """Why none starts ticked, if none does."""
    holds = []
    if any(flag.level == "danger" for flag in compared.common):
        holds.append("None starts ticked, because of the warning about them all.")
    if any(column.part.kind == "file" for column in compared.table.columns):
        holds.append("None starts ticked, since a table cannot show their attachments. Each row links to its own.")
    return holds
