"""What pages look up by content: words and ids, for search, and earlier recipients.

An event consumer (jobs.py) fills them from the events, and rebuilds them if its cursor is deleted. Readers
add the operations that it has not reached yet.
"""
