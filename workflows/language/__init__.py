"""The workflow format: reading it, checking it and filling in its references. Nothing here touches the database."""
