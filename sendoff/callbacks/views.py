from django import forms
from django.contrib import messages as flash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from approvals.console.health import capped
from approvals.console.pages import actor_of, admin_page, attempt, back, button, page, show_once
from approvals.pages.forms import ChangeForm
from approvals.pages.requests import number
from ledger.models import Agent
from sendoff.callbacks import posting, prefixes, webhooks
from sendoff.callbacks.models import Prefix, Webhook


class AddressForm(ChangeForm):
    url = forms.CharField(
        label="URL",
        widget=forms.URLInput,
        error_messages={"required": "Nothing was saved. Enter the URL to post to."},
        help_text="Only changes from now on are posted. A callback names the operation and never holds its payload.",
    )


class PrefixForm(forms.Form):
    prefix = forms.CharField(  # type: ignore[assignment]  # Django keeps fields apart from its own `prefix`
        widget=forms.URLInput,
        help_text="Such as https://n8n.example.com/webhook-waiting/. The agent can have any URL under it called.",
    )


@admin_page
def webhook(request: HttpRequest, name: str) -> HttpResponse:
    agent = get_object_or_404(Agent, name=name)
    actor = actor_of(request)
    current = Webhook.objects.filter(agent=agent).first()
    stored = {"url": current.url} if current else {}
    form = AddressForm(initial=stored)
    prefix_form = PrefixForm()
    match button(request):
        case "allow":
            prefix_form = PrefixForm(request.POST)
            with attempt(prefix_form) as fields:
                if fields:
                    return _show(request, agent, prefixes.allow(actor, agent, fields["prefix"]))
        case "disallow":
            prefixes.disallow(actor, agent, Prefix.objects.filter(agent=agent, pk=number(request.POST, "id")).first())
            return back(request, "Removed the prefix.")
        case "set":
            form = AddressForm(request.POST, initial=stored)
            with attempt(form) as fields:
                if fields:
                    secret = webhooks.set_url(actor, agent, fields["url"])
                    if secret:
                        return _show(request, agent, secret)
                    return back(request, "Saved. The signing secret is unchanged.")
        case "rotate":
            return _show(request, agent, webhooks.rotate(actor, agent))
        case "remove":
            webhooks.remove(actor, agent)
            return back(request, "Removed the webhook.")
        case "test":
            result = posting.post_test(webhooks.of(agent))
            level = flash.SUCCESS if result.accepted else flash.ERROR
            flash.add_message(request, level, result.detail)
            return back(request)
    facts = {"status": webhooks.status(current), "waiting": capped(current.backlog.all())} if current else {}
    allowed = [(prefix, prefixes.status(prefix)) for prefix in Prefix.objects.filter(agent=agent).order_by("url")]
    shown = {"agent": agent, "webhook": current, "form": form, "prefixes": allowed, "prefix_form": prefix_form}
    return page(request, "callbacks/webhook.html", "agents", **shown, **facts)


def _show(request: HttpRequest, agent: Agent, secret: str) -> HttpResponse:
    advice = "Give it to the receiver, which checks each callback with any Standard Webhooks library."
    return show_once(request, "agents", f"Signing secret for {agent}", secret, advice, request.path)
