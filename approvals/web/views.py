from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.web.access import signed_in


@signed_in
def inbox(request: HttpRequest) -> HttpResponse:
    return render(request, "base.html")


@signed_in
def operation(request: HttpRequest, id: UUID) -> HttpResponse:
    return render(request, "base.html")
