"""The admin page for the targets of notices. It is here because the console may not import another interface."""

from django import forms
from django.http import HttpRequest, HttpResponse

from approvals.actions import Refusal
from approvals.console.pages import actor_of, admin_page, attempt, back, button, page
from approvals.notices import targets
from approvals.pages.requests import number


class TargetForm(forms.Form):
    to = forms.CharField(label="Person or group", max_length=254, help_text="A mail address, or the name of a group.")
    url = forms.CharField(
        label="Apprise URL",
        widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}),
        help_text="Such as ntfys://ntfy.sh/TOPIC or tgram://BOT_TOKEN/CHAT_ID. It is never shown again.",
    )


@admin_page
def notices(request: HttpRequest) -> HttpResponse:
    form = TargetForm(initial={"to": request.GET.get("to", "")})
    match button(request):
        case "add":
            form = TargetForm(request.POST)
            with attempt(form) as fields:
                if fields:
                    return back(request, f"Added {targets.add(actor_of(request), fields['to'], fields['url'])}.")
        case "remove":
            targets.remove(actor_of(request), targets.get(number(request.POST, "target")))
            return back(request, "Removed the target.")
        case "test":
            target = targets.get(number(request.POST, "target"))
            error = targets.test(target)
            if error:
                raise Refusal(502, "not_sent", error)
            return back(request, f"{target.service} accepted a test notice.")
    return page(request, "console/notices.html", "settings", form=form, rows=targets.with_problems())
