from ledger.models.history import Attempt, Event
from ledger.models.operations import Agent, Operation, Version, with_versions
from ledger.models.processes import Control, Cursor, Process
from ledger.models.runs import Run, Step
from ledger.models.stored_secrets import StoredSecret
from ledger.models.tokens import AgentToken, Token
from ledger.models.upstreams import CountedAttempt, Upstream
from ledger.sql.rows import MAX_ID, Range
