from approvals.models.decisions import Decision
from approvals.models.login_links import LoginLink
from approvals.models.people import Person, PersonalToken
from approvals.models.queues import UnknownSend
from approvals.models.viewings import Viewing

__all__ = ["Decision", "LoginLink", "Person", "PersonalToken", "UnknownSend", "Viewing"]
