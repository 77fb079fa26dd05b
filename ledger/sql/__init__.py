"""All hand-written SQL. A statement belongs here only if the ORM cannot say it, or is measurably too slow."""
