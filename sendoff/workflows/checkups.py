from collections.abc import Iterator

from ledger.checkups import Result, checkup
from sendoff.workflows import catalog
from sendoff.workflows.models import Workflow


@checkup
def workflows() -> Iterator[Result]:
    """A change to sendoff.toml can break a version that was valid when it was activated."""
    for workflow in Workflow.objects.select_related("active").order_by("name"):
        if workflow.active and (found := next(catalog.obstacles(workflow.active.graph), None)):
            yield Result("fault", f"workflow {workflow}", str(found))
        elif workflow.active:
            detail = workflow.skipping or f"{workflow.active} is active"
            yield Result("warning" if workflow.skipping else "ok", f"workflow {workflow}", detail)
