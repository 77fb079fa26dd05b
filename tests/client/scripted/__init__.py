"""For each framework: a model that calls one tool and then repeats its result, and two ways to run it.

`example` runs the framework's example, which pauses. `with_tool` runs a bare agent whose tool waits.
"""
