from approvals.models.decisions import Decision
from approvals.models.people import Person, PersonalToken
from approvals.models.queues import UnknownSend

__all__ = ["Decision", "Person", "PersonalToken", "UnknownSend"]
