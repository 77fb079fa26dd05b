from collections.abc import Iterator

from ledger.checks import Result, checkup
from workflows import catalog
from workflows.models import Workflow


@checkup
def workflows() -> Iterator[Result]:
    for workflow in Workflow.objects.select_related("active", "agent").order_by("name"):
        if fault := catalog.fault_of(workflow):
            yield Result("fault", f"workflow {workflow}", fault)
        elif workflow.active:
            detail = workflow.skip_reason or f"{workflow.active} is active"
            yield Result("warning" if workflow.skip_reason else "ok", f"workflow {workflow}", detail)
