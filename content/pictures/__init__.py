"""Pictures and PDFs, drawn anew, so that a reviewer's browser never opens a file of the agent's."""
