"""Assembles the API, and turns every error into a problem document."""

from functools import cached_property
from importlib.metadata import version
from typing import Any

from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError

from sendoff.api import channels, covers, endpoints, operations, reviews, runs, workflows
from sendoff.api.endpoints import BearerToken, problem_for


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Any) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, *args: Any, **kwargs: Any) -> Any:
        return self._document

    @cached_property
    def _document(self) -> Any:
        """Built once, since that is slow and anyone may ask for it."""
        schema = super().get_openapi_schema()
        for operation in (operation for path in schema["paths"].values() for operation in path.values()):
            for status, answer in operation["responses"].items():
                if int(status) >= 400 and "application/json" in answer.get("content", {}):
                    operation["responses"][status] = answer | {
                        "content": {endpoints.PROBLEM_TYPE: answer["content"]["application/json"]}
                    }
        return schema


api = _Api(
    title="Sendoff",
    version=version("sendoff"),
    description="An agent proposes an action, a person approves it, and Sendoff delivers exactly what was approved.",
    auth=BearerToken(),
    urls_namespace="api",
)
api.add_router("", operations.router)
api.add_router("", operations.batch_router)
api.add_router("", runs.router)
api.add_router("", channels.router)
api.add_router("", reviews.router)
api.add_router("", covers.router)
api.add_router("", workflows.router)


for _handled in (Exception, ValidationError, AuthenticationError):
    api.add_exception_handler(_handled, problem_for)
