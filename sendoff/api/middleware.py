from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from approvals.actions import Refusal
from sendoff.api import problems

View = Callable[[HttpRequest], HttpResponse]

_UNROUTED = {
    400: ("bad_request", "The request could not be read."),
    404: ("no_such_call", "There is no such call. They are listed at /api/v1/docs."),
    405: ("wrong_method", "This call takes another method."),
}


def problem_details(get_response: View) -> View:
    """Under /api/, even a request that reaches no endpoint gets a problem document."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        unrouted = _UNROUTED.get(response.status_code) if request.path_info.startswith("/api/") else None
        if not unrouted or response["Content-Type"] == problems.MEDIA_TYPE:
            return response
        problem = problems.response(Refusal(response.status_code, *unrouted))
        if "Allow" in response:
            problem["Allow"] = response["Allow"]
        return problem

    return middleware
