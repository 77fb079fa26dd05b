"""A fault campaign: real processes under random faults, judged by the receivers' own logs."""
