from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Error, Info, Warning

from ledger.checks import doctor_check
from workflows import catalog
from workflows.models import Workflow


@doctor_check
def workflows(**kwargs: Any) -> Iterator[CheckMessage]:
    for workflow in Workflow.objects.select_related("active", "agent").order_by("name"):
        subject = f"workflow {workflow}"
        fault = catalog.fault_of(workflow)
        if fault:
            yield Error(fault, obj=subject)
        elif workflow.active and workflow.skip_reason:
            yield Warning(workflow.skip_reason, obj=subject)
        elif workflow.active:
            yield Info(f"{workflow.active} is active", obj=subject)
