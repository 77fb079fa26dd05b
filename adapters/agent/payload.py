"""A call that the agent performs, and where it performs it."""

from pydantic import Field

from adapters.fields import present
from adapters.tool_call import ToolCall

MAX_REPLACED = 1_000_000  # characters


class AgentCall(ToolCall):
    """One call of a tool."""

    directory: str = Field("", max_length=4096, description="The working directory in which it is to run.")
    host: str = Field("", max_length=255, description="The machine on which it is to run.")
    conversation: str = Field("", max_length=255, description="The id of the conversation that is to run it.")
    replaces: str = Field(
        "", max_length=MAX_REPLACED, description="For a call that writes a whole file: what the file holds now."
    )

    @property
    def place(self) -> list[tuple[str, str]]:
        """As the facts of a preview."""
        return list(present(Directory=self.directory, Host=self.host, Conversation=self.conversation).items())
