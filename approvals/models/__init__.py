from approvals.models.decisions import Decision
from approvals.models.people import Person, PersonalToken

__all__ = ["Decision", "Person", "PersonalToken"]
