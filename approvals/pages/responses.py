from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render


class SecretResponse(HttpResponse):
    """A page that shows a new secret. `ResubmissionMiddleware` sees that posting its form again makes no other."""


def render_secret(request: HttpRequest, template: str, context: dict[str, Any]) -> SecretResponse:
    return SecretResponse(render(request, template, context).content)
